package kernels

// Sum adds the column sums of the live rows of X to Out.
type Sum struct {
	Live Live
	X    Tensor // float32 [rows, cols]
	Out  Tensor // float32 [1, cols]
}

// Name returns "sum".
func (*Sum) Name() string { return "sum" }

// Describe implements [Op].
func (op *Sum) Describe(s *Signature) {
	s.live(&op.Live)
	s.Tensor("X", &op.X, Reads, Float32, op.X.Rows, op.X.Cols)
	s.Tensor("Out", &op.Out, Updates, Float32, 1, op.X.Cols)
}
