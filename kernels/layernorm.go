package kernels

// LayerNorm computes Y = (X − mean)/√(variance + Epsilon)·Gain + Bias along each row.
type LayerNorm struct {
	Live       Live
	X          Tensor // float32 [rows, cols]
	Gain, Bias Tensor // float32 [1, cols]
	Epsilon    float32
	Y          Tensor // float [rows, cols]
	Stats      Tensor // float32 [rows, 2]: the mean, and 1/√(variance + Epsilon)
}

// Name returns "layernorm".
func (*LayerNorm) Name() string { return "layernorm" }

// Describe implements [Op].
func (op *LayerNorm) Describe(s *Signature) {
	rows, cols := op.X.Rows, op.Gain.Cols
	s.Require(op.X.Cols == cols, "the input is %v, but the gain is %v", op.X, op.Gain)
	s.live(&op.Live)
	s.Tensor("X", &op.X, Reads, Float32, rows, cols)
	s.Tensor("Gain", &op.Gain, Reads, Float32, 1, cols)
	s.Tensor("Bias", &op.Bias, Reads, Float32, 1, cols)
	s.Tensor("Y", &op.Y, Writes, s.float(op.Y), rows, cols)
	s.Tensor("Stats", &op.Stats, Writes, Float32, rows, 2)
}

// LayerNormGrad writes the gradient of [LayerNorm]'s input, plus Add, to DX, and adds to the
// gradients of its gain and bias.
type LayerNormGrad struct {
	Live         Live
	X            Tensor // float32 [rows, cols]
	Stats        Tensor // float32 [rows, 2]
	Gain         Tensor // float32 [1, cols]
	DY           Tensor // float [rows, cols]
	Add          Tensor // float32 [rows, cols], optional; may be the same tensor as DX
	DX           Tensor // float32 [rows, cols]
	DGain, DBias Tensor // float32 [1, cols]
}

// Name returns "layernorm_grad".
func (*LayerNormGrad) Name() string { return "layernorm_grad" }

// Describe implements [Op].
func (op *LayerNormGrad) Describe(s *Signature) {
	rows, cols := op.X.Rows, op.X.Cols
	s.live(&op.Live)
	s.Tensor("X", &op.X, Reads, Float32, rows, cols)
	s.Tensor("Stats", &op.Stats, Reads, Float32, rows, 2)
	s.Tensor("Gain", &op.Gain, Reads, Float32, 1, cols)
	s.Tensor("DY", &op.DY, Reads, s.float(op.DY), rows, cols)
	s.optional("Add", &op.Add, Reads, Float32, rows, cols)
	s.Tensor("DX", &op.DX, Writes, Float32, rows, cols)
	s.Tensor("DGain", &op.DGain, Updates, Float32, 1, cols)
	s.Tensor("DBias", &op.DBias, Updates, Float32, 1, cols)
}
