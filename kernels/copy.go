package kernels

// Copy copies a tensor of any type but bytes.
type Copy struct {
	X, Out Tensor
}

// Name returns "copy".
func (*Copy) Name() string { return "copy" }

// Describe implements [Op].
func (op *Copy) Describe(s *Signature) {
	s.Tensor("X", &op.X, Reads, op.X.DType, op.X.Rows, op.X.Cols)
	s.Tensor("Out", &op.Out, Writes, op.X.DType, op.X.Rows, op.X.Cols)
	s.Require(op.X.DType != Byte, "X is %v, but bytes cannot be copied", op.X)
}
