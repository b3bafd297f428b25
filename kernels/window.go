package kernels

// Window copies columns at any alignment: Out[r, c] = X[r, First + Index[r] + c], or zero where X has
// no such column. It slices, concatenates and picks a column of each row, and with First and Index
// negated it is its own gradient.
type Window struct {
	Live       Live
	X          Tensor // float [rows, any]
	First      int    // may be negative
	Index      Tensor // int32 [1, rows], optional; of any sign
	Accumulate bool   // add to Out
	Out        Tensor // float [rows, any]
}

// Name returns "window".
func (*Window) Name() string { return "window" }

// Describe implements [Op].
func (op *Window) Describe(s *Signature) {
	rows := op.X.Rows
	s.Require(-op.Out.Cols < op.First && op.First < op.X.Cols, "%v from column %d misses %v", op.Out, op.First, op.X)
	s.live(&op.Live)
	s.Tensor("X", &op.X, Reads, s.float(op.X), rows, op.X.Cols)
	s.optional("Index", &op.Index, Reads, Int32, 1, rows)
	s.Tensor("Out", &op.Out, accumulates(op.Accumulate), s.float(op.Out), rows, op.Out.Cols)
}
