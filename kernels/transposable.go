package kernels

// Transposable marks, in each 4×4 block, the kept weights of the best of the 90 patterns that have two
// weights in every row and every column. Protecting them lets a [Select] move a mask, a little at a
// time, toward one that is 2:4 both ways, so that both products with the weights can be sparse.
//
// The best pattern has the most kept weights, and among those the highest sum of their scores. The sum
// is in float32, of each row's two and then of the rows in order, with +0 for a pruned weight; sums are
// ordered as scores are. Among equals the first leads, in order of the first row's bits as a number,
// then the second's and the third's.
type Transposable struct {
	Scoring
	Scored
	Out Tensor // bits [rows, cols], both multiples of 4
}

// Name returns "transposable".
func (*Transposable) Name() string { return "transposable" }

// Describe implements [Op].
func (op *Transposable) Describe(s *Signature) {
	s.scoring(&op.Scoring)
	s.scored("Scored", &op.Scored, op.Score, Reads)
	s.blocks(Block{Rows: 4, Cols: 4}, op.Mask)
	s.Tensor("Out", &op.Out, Writes, Bit, op.Mask.Rows, op.Mask.Cols)
}
