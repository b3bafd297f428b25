package kernels

// ArgMax finds the column of each row's largest element: the first among equals. NaN counts as
// −∞.
type ArgMax struct {
	Live  Live
	X     Tensor // float32 [rows, cols]
	Index Tensor // int32 [1, rows]
}

// Name returns "argmax".
func (*ArgMax) Name() string { return "argmax" }

// Describe implements [Op].
func (op *ArgMax) Describe(s *Signature) {
	s.live(&op.Live)
	s.Tensor("X", &op.X, Reads, Float32, op.X.Rows, op.X.Cols)
	s.Tensor("Index", &op.Index, Writes, Int32, 1, op.X.Rows)
}
