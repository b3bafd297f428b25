package kernels

// Compact moves whichever of Grad, Mean and Variance are given into the compact layout, in place, or
// with Undo back into the dense one. It passes over a matrix whose Starts stand for the dense layout,
// and uses neither Values nor Packed.
//
// In the compact layout the elements under set bits lie side by side from the tensor's first byte, row
// after row. The rest of the tensor means nothing, and ops leave it alone. Undo writes +0 under each
// zero bit.
//
// Starts, int64 [1, rows + 1], holds the number of set bits before each row, and then their total; if
// its first element is −1 the layout is dense. It is read when an op runs, so one program serves both.
// Tensors that have Starts have no padding between their rows. Every device has this op, but other ops
// take Starts only where [Info.Compact] is set.
type Compact struct {
	Parameters []Parameter // each with Mask and Starts
	Undo       bool
}

// Name returns "compact".
func (*Compact) Name() string { return "compact" }

// Describe implements [Op].
func (op *Compact) Describe(s *Signature) {
	for i := range op.Parameters {
		p, name := &op.Parameters[i], item("Parameters", i)
		s.Tensor(name+".Mask", &p.Mask, Reads, Bit, p.Mask.Rows, p.Mask.Cols)
		s.Tensor(name+".Starts", &p.Starts, Reads, Int64, 1, p.Mask.Rows+1)
		state := func(field string, t *Tensor) {
			if !t.IsZero() {
				s.Tensor(name+field, t, Updates, Float32, p.Mask.Rows, p.Mask.Cols)
				s.unpadded(name+field, *t)
			}
		}
		state(".Grad", &p.Grad)
		state(".Mean", &p.Mean)
		state(".Variance", &p.Variance)
	}
}

// starts states the optional Starts of a gradient.
func (s *Signature) starts(name string, starts *Tensor, gradient, mask Tensor) {
	if !starts.IsZero() {
		s.Tensor(name, starts, Reads, Int64, 1, gradient.Rows+1)
		s.Require(!mask.IsZero(), "%s is given, but the compact layout needs a mask", name)
		s.unpadded("the gradient of "+name, gradient)
	}
}

func (s *Signature) unpadded(name string, t Tensor) {
	s.Require(t.Stride == t.Cols, "%s is %v with stride %d, but the compact layout allows no padding", name, t, t.Stride)
}
