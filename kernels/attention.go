package kernels

// Spans says where sequences lie among packed rows.
type Spans struct {
	Start, Length Tensor // int32 [1, sequences]; a live length is at least 1
	Longest       int    // no live length is above this
}

// Attention computes softmax(Q·Kᵀ/√d)·V for each sequence and head, without storing the scores.
// Head h has columns h·d to (h+1)·d, for any head width d. Rows outside the live spans are
// treated as rows past a live count are. Query spans do not overlap; key spans may.
type Attention struct {
	Live          Live // counts sequences
	Queries, Keys Spans
	Heads         int
	// Causal lets query i of a sequence see the keys up to i + keys − queries, so that the last
	// query sees them all. There are then at least as many keys as queries.
	Causal bool
	Q      Tensor // operand [query rows, width]
	K, V   Tensor // operand [key rows, width]
	Out    Tensor // operand [query rows, width]
	LogSum Tensor // float32 [query rows, heads]: ln Σ exp(score)
}

// Name returns "attention".
func (*Attention) Name() string { return "attention" }

// Describe implements [Op].
func (op *Attention) Describe(s *Signature) { op.describe(s, Writes) }

func (op *Attention) describe(s *Signature, results Access) {
	width, sequences := op.Q.Cols, op.Queries.Start.Cols
	s.Require(op.Heads > 0 && width%op.Heads == 0, "a width of %d cannot be split into %d heads", width, op.Heads)
	s.Require(op.K.Cols == width && op.V.Cols == width,
		"the queries are %v, but the keys are %v and the values %v", op.Q, op.K, op.V)
	s.live(&op.Live)
	s.spans("Queries", &op.Queries, sequences)
	s.spans("Keys", &op.Keys, sequences)
	s.Tensor("Q", &op.Q, Reads, s.operand, op.Q.Rows, width)
	s.Tensor("K", &op.K, Reads, s.operand, op.K.Rows, width)
	s.Tensor("V", &op.V, Reads, s.operand, op.K.Rows, width)
	s.Tensor("Out", &op.Out, results, s.operand, op.Q.Rows, width)
	s.Tensor("LogSum", &op.LogSum, results, Float32, op.Q.Rows, op.Heads)
}

func (s *Signature) spans(name string, spans *Spans, sequences int) {
	s.Tensor(name+".Start", &spans.Start, Reads, Int32, 1, sequences)
	s.Tensor(name+".Length", &spans.Length, Reads, Int32, 1, sequences)
	s.Require(spans.Longest > 0, "%s.Longest is %d, but must be positive", name, spans.Longest)
}

// AttentionGrad writes the gradients of an [Attention] that has run. Here key spans do not overlap
// either.
type AttentionGrad struct {
	Attention
	DOut, DQ Tensor // operand [query rows, width]
	DK, DV   Tensor // operand [key rows, width]
}

// Name returns "attention_grad".
func (*AttentionGrad) Name() string { return "attention_grad" }

// Describe implements [Op].
func (op *AttentionGrad) Describe(s *Signature) {
	op.describe(s, Reads)
	s.Tensor("DOut", &op.DOut, Reads, s.operand, op.Q.Rows, op.Q.Cols)
	s.Tensor("DQ", &op.DQ, Writes, s.operand, op.Q.Rows, op.Q.Cols)
	s.Tensor("DK", &op.DK, Writes, s.operand, op.K.Rows, op.Q.Cols)
	s.Tensor("DV", &op.DV, Writes, s.operand, op.K.Rows, op.Q.Cols)
}
