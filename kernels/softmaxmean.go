package kernels

// SoftmaxMean averages each column of Values down each sequence, with the softmax of the same column of
// Scores as the weights. It takes the batch a range of rows at a time, in order, so that neither matrix
// need exist whole. For a sequence with rows in the range, it leaves the results for all its rows so
// far, and reads the earlier ones only if the sequence began before the range. Others are left alone.
type SoftmaxMean struct {
	Live   Live   // counts sequences
	Spans  Spans  // among the rows of the whole batch; they do not overlap
	First  int    // the row of the batch at which the range starts
	Scores Tensor // float32 [rows, cols], finite
	Values Tensor // float32 [rows, cols]
	LogSum Tensor // float32 [sequences, cols]: ln Σ exp(score)
	Out    Tensor // float32 [sequences, cols]
}

// Name returns "softmax_mean".
func (*SoftmaxMean) Name() string { return "softmax_mean" }

// Describe implements [Op].
func (op *SoftmaxMean) Describe(s *Signature) {
	sequences, rows, cols := op.Spans.Start.Cols, op.Scores.Rows, op.Scores.Cols
	s.Require(op.First >= 0 && op.First <= maxExtent-rows, "%d rows from row %d lie outside any batch", rows, op.First)
	s.live(&op.Live)
	s.spans("Spans", &op.Spans, sequences)
	s.Tensor("Scores", &op.Scores, Reads, Float32, rows, cols)
	s.Tensor("Values", &op.Values, Reads, Float32, rows, cols)
	s.Tensor("LogSum", &op.LogSum, Updates, Float32, sequences, cols)
	s.Tensor("Out", &op.Out, Updates, Float32, sequences, cols)
}
