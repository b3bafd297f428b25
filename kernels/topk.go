package kernels

// TopK finds the columns of each row's k largest elements, largest first and the earlier first among
// equals, with their log-softmax over the whole row. NaN counts as −∞. The log-probabilities of a row
// whose largest element is not finite are all −∞. Its cost grows with k, which is meant to be small.
type TopK struct {
	Live           Live
	X              Tensor // float32 [rows, cols]
	Index          Tensor // int32 [rows, k]
	LogProbability Tensor // float32 [rows, k]
}

// Name returns "topk".
func (*TopK) Name() string { return "topk" }

// Describe implements [Op].
func (op *TopK) Describe(s *Signature) {
	rows, k := op.X.Rows, op.Index.Cols
	s.Require(k >= 1 && k <= op.X.Cols, "the best %d of %d columns are wanted, but it must be 1 to %[2]d", k, op.X.Cols)
	s.live(&op.Live)
	s.Tensor("X", &op.X, Reads, Float32, rows, op.X.Cols)
	s.Tensor("Index", &op.Index, Writes, Int32, rows, k)
	s.Tensor("LogProbability", &op.LogProbability, Writes, Float32, rows, k)
}
