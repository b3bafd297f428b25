package kernels

// Unfold sets each row's neighbours side by side, so that a [Matmul] of the result is a convolution:
// Out[r, c·Width + k] = X[r + k − (Width−1)/2, c], or zero where that row is not live or has another
// owner than r.
type Unfold struct {
	Live   Live
	Owners Tensor // int32 [1, rows]: the sequence of each row
	Width  int
	X      Tensor // float [rows, cols]
	Out    Tensor // float [rows, cols·Width]
}

// Name returns "unfold".
func (*Unfold) Name() string { return "unfold" }

// Describe implements [Op].
func (op *Unfold) Describe(s *Signature) {
	rows := op.X.Rows
	s.live(&op.Live)
	s.Tensor("Owners", &op.Owners, Reads, Int32, 1, rows)
	s.Tensor("X", &op.X, Reads, s.float(op.X), rows, op.X.Cols)
	s.Tensor("Out", &op.Out, Writes, s.float(op.Out), rows, op.X.Cols*op.Width)
}

// UnfoldGrad gives each element of DX the sum of DOut over the places to which [Unfold] copies it.
type UnfoldGrad struct {
	Live       Live
	Owners     Tensor // int32 [1, rows]
	Width      int
	DOut       Tensor // float [rows, cols·Width]
	Accumulate bool   // add to DX
	DX         Tensor // float [rows, cols]
}

// Name returns "unfold_grad".
func (*UnfoldGrad) Name() string { return "unfold_grad" }

// Describe implements [Op].
func (op *UnfoldGrad) Describe(s *Signature) {
	rows := op.DX.Rows
	s.live(&op.Live)
	s.Tensor("Owners", &op.Owners, Reads, Int32, 1, rows)
	s.Tensor("DOut", &op.DOut, Reads, s.float(op.DOut), rows, op.DX.Cols*op.Width)
	s.Tensor("DX", &op.DX, accumulates(op.Accumulate), s.float(op.DX), rows, op.DX.Cols)
}
