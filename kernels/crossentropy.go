package kernels

// CrossEntropy computes each row's loss against its label: the negative log-likelihood, and the
// smoothed loss (1 − Smoothing)·NLL + Smoothing·mean(−ln p). Given Scale, it overwrites the logits
// with Scale times the gradient of the smoothed loss.
type CrossEntropy struct {
	Live      Live
	Logits    Tensor // operand [rows, classes]
	Labels    Tensor // int32 [1, rows]
	Smoothing float32
	Scale     Tensor // float32 scalar, optional
	Losses    Tensor // float32 [rows, 2]: the smoothed loss, and the NLL
}

// Name returns "crossentropy".
func (*CrossEntropy) Name() string { return "crossentropy" }

// Describe implements [Op].
func (op *CrossEntropy) Describe(s *Signature) {
	rows, logits := op.Logits.Rows, Updates
	if op.Scale.IsZero() {
		logits = Reads
	}
	s.Require(op.Smoothing >= 0 && op.Smoothing < 1,
		"label smoothing is %v, but must be at least 0 and below 1", op.Smoothing)
	s.live(&op.Live)
	s.Tensor("Logits", &op.Logits, logits, s.operand, rows, op.Logits.Cols)
	s.Tensor("Labels", &op.Labels, Reads, Int32, 1, rows)
	s.optional("Scale", &op.Scale, Reads, Float32, 1, 1)
	s.Tensor("Losses", &op.Losses, Writes, Float32, rows, 2)
}
