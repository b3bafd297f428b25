package kernels

// Fill sets each 32-bit word of a range of memory.
type Fill struct {
	Out  Tensor // bytes [1, n], n a multiple of 4
	Word uint32
}

// Name returns "fill".
func (*Fill) Name() string { return "fill" }

// Describe implements [Op].
func (op *Fill) Describe(s *Signature) {
	s.Tensor("Out", &op.Out, Writes, Byte, 1, op.Out.Cols)
	s.Require(op.Out.Cols%4 == 0, "Out has %d bytes, which is no whole number of words", op.Out.Cols)
}
