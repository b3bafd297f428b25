package kernels

// Pointwise computes Out = Add + dropout(X where Gate > 0, else 0). With parts left out it is a
// conversion, a sum, ReLU (Gate is X), dropout, or the gradient of any of them. Out may be the
// same tensor as X or Add.
type Pointwise struct {
	Live    Live
	X       Tensor // float [rows, cols]
	Gate    Tensor // float, optional
	Dropout Dropout
	Add     Tensor // float, optional
	Out     Tensor // float
}

// Name returns "pointwise".
func (*Pointwise) Name() string { return "pointwise" }

// Describe implements [Op].
func (op *Pointwise) Describe(s *Signature) {
	rows, cols := op.X.Rows, op.X.Cols
	s.live(&op.Live)
	s.Tensor("X", &op.X, Reads, s.float(op.X), rows, cols)
	s.optional("Gate", &op.Gate, Reads, s.float(op.Gate), rows, cols)
	s.dropout(&op.Dropout, rows)
	s.optional("Add", &op.Add, Reads, s.float(op.Add), rows, cols)
	s.Tensor("Out", &op.Out, Writes, s.float(op.Out), rows, cols)
}
