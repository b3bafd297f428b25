package kernels

// LSTMStep is what [LSTMCell] and its gradient share: one time step of many sequences. A tensor with a
// row for each sequence holds the live ones first. Any other has a row for each token, of which the op
// touches only row First[j] + Offset for each live sequence j. Those must differ, and lie in the tensor.
type LSTMStep struct {
	Live   Live   // counts sequences
	First  Tensor // int32 [1, sequences]
	Offset int    // negative for sequences that are read backward
	// Gates, operand [tokens, 4·width], has width columns for each of the input gate i, the forget gate
	// f, the candidate g and the output gate o, in that order.
	Gates      Tensor
	CellBefore Tensor // float32 [tokens, width]: the cell state that each token met
}

func (op *LSTMStep) describe(s *Signature, cellBefore Access) (sequences, tokens, width int) {
	sequences, tokens, width = op.First.Cols, op.CellBefore.Rows, op.CellBefore.Cols
	s.live(&op.Live)
	s.Tensor("First", &op.First, Reads, Int32, 1, sequences)
	s.Require(-tokens < op.Offset && op.Offset < tokens, "Offset is %d, but there are %d tokens", op.Offset, tokens)
	s.Tensor("Gates", &op.Gates, Updates, s.operand, tokens, 4*width)
	s.Tensor("CellBefore", &op.CellBefore, cellBefore, Float32, tokens, width)
	return sequences, tokens, width
}

// LSTMCell advances each live sequence by one token. Gates comes in as the product of the input, and
// leaves as the activations i, f, g, o = σ, σ, tanh, σ of Gates + Recurrent. The state is first copied
// to HiddenBefore and CellBefore; then Cell = f·Cell + i·g, and Hidden and Out = o·tanh(Cell).
type LSTMCell struct {
	LSTMStep
	Recurrent         Tensor // float32 [sequences, 4·width]: the product of Hidden
	Hidden            Tensor // operand [sequences, width]
	Cell              Tensor // float32 [sequences, width]
	HiddenBefore, Out Tensor // operand [tokens, width]
}

// Name returns "lstm_cell".
func (*LSTMCell) Name() string { return "lstm_cell" }

// Describe implements [Op].
func (op *LSTMCell) Describe(s *Signature) {
	sequences, tokens, width := op.describe(s, Updates)
	s.Tensor("Recurrent", &op.Recurrent, Reads, Float32, sequences, 4*width)
	s.Tensor("Hidden", &op.Hidden, Updates, s.operand, sequences, width)
	s.Tensor("Cell", &op.Cell, Updates, Float32, sequences, width)
	s.Tensor("HiddenBefore", &op.HiddenBefore, Updates, s.operand, tokens, width)
	s.Tensor("Out", &op.Out, Updates, s.operand, tokens, width)
}

// LSTMCellGrad takes the gradient back through an [LSTMCell] that has run. It replaces the activations
// in Gates by the gradient of the sums that they were made of, and copies that to DRecurrent. DCell
// comes in as the gradient of the cell state after the step, and leaves as that of the one before.
type LSTMCellGrad struct {
	LSTMStep
	DOut       Tensor // operand [tokens, width], optional
	DHidden    Tensor // operand [sequences, width]: of the hidden state after the step
	DCell      Tensor // float32 [sequences, width]
	DRecurrent Tensor // operand [sequences, 4·width]
}

// Name returns "lstm_cell_grad".
func (*LSTMCellGrad) Name() string { return "lstm_cell_grad" }

// Describe implements [Op].
func (op *LSTMCellGrad) Describe(s *Signature) {
	sequences, tokens, width := op.describe(s, Reads)
	s.optional("DOut", &op.DOut, Reads, s.operand, tokens, width)
	s.Tensor("DHidden", &op.DHidden, Reads, s.operand, sequences, width)
	s.Tensor("DCell", &op.DCell, Updates, Float32, sequences, width)
	s.Tensor("DRecurrent", &op.DRecurrent, Writes, s.operand, sequences, 4*width)
}
