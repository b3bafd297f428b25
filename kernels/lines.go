package kernels

// Lines says along what an op works. Without spans, each row is a line, and one number for each line is
// a matrix [rows, 1]. With them, each column of each sequence is a line, and that matrix is
// [sequences, cols].
type Lines struct {
	Live  Live  // counts rows, or with spans sequences
	Spans Spans // optional; they do not overlap, and rows outside them are as rows past a live count
}

// lines states x, and returns the shape that has one number for each of its lines.
func (s *Signature) lines(l *Lines, name string, x *Tensor) (rows, cols int) {
	s.live(&l.Live)
	s.Tensor(name, x, Reads, s.float(*x), x.Rows, x.Cols)
	if l.Spans.Start.IsZero() {
		return x.Rows, 1
	}
	s.spans("Spans", &l.Spans, l.Spans.Start.Cols)
	return l.Spans.Start.Cols, x.Cols
}

// Reduce computes the sum of each line, or its maximum. Either is NaN if an element is.
type Reduce struct {
	Lines
	Max        bool
	X          Tensor // float [rows, cols]
	Accumulate bool   // add to Out
	Out        Tensor // float, one number for each line
}

// Name returns "reduce".
func (*Reduce) Name() string { return "reduce" }

// Describe implements [Op].
func (op *Reduce) Describe(s *Signature) {
	rows, cols := s.lines(&op.Lines, "X", &op.X)
	s.Tensor("Out", &op.Out, accumulates(op.Accumulate), s.float(op.Out), rows, cols)
}

// MaxGrad shares the gradient of each line's maximum evenly among the elements that equal it.
type MaxGrad struct {
	Lines
	X          Tensor // float [rows, cols]
	DOut       Tensor // float, one number for each line
	Accumulate bool   // add to DX
	DX         Tensor // float [rows, cols]
}

// Name returns "max_grad".
func (*MaxGrad) Name() string { return "max_grad" }

// Describe implements [Op].
func (op *MaxGrad) Describe(s *Signature) {
	rows, cols := s.lines(&op.Lines, "X", &op.X)
	s.Tensor("DOut", &op.DOut, Reads, s.float(op.DOut), rows, cols)
	s.Tensor("DX", &op.DX, accumulates(op.Accumulate), s.float(op.DX), op.X.Rows, op.X.Cols)
}

// Softmax computes eˣ/Σeˣ along each line, or its logarithm.
type Softmax struct {
	Lines
	Log  bool
	X, Y Tensor // float [rows, cols]
}

// Name returns "softmax".
func (*Softmax) Name() string { return "softmax" }

// Describe implements [Op].
func (op *Softmax) Describe(s *Signature) {
	s.lines(&op.Lines, "X", &op.X)
	s.Tensor("Y", &op.Y, Writes, s.float(op.Y), op.X.Rows, op.X.Cols)
}

// SoftmaxGrad computes the gradient of a [Softmax] from its result: Y·(DY − ΣY·DY), or for the
// logarithm DY − eʸ·ΣDY.
type SoftmaxGrad struct {
	Lines
	Log        bool
	Y, DY      Tensor // float [rows, cols]
	Accumulate bool   // add to DX
	DX         Tensor // float [rows, cols]
}

// Name returns "softmax_grad".
func (*SoftmaxGrad) Name() string { return "softmax_grad" }

// Describe implements [Op].
func (op *SoftmaxGrad) Describe(s *Signature) {
	s.lines(&op.Lines, "Y", &op.Y)
	s.Tensor("DY", &op.DY, Reads, s.float(op.DY), op.Y.Rows, op.Y.Cols)
	s.Tensor("DX", &op.DX, accumulates(op.Accumulate), s.float(op.DX), op.Y.Rows, op.Y.Cols)
}
