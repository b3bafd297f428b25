package kernels

// Block is the shape of the units in which a matrix is pruned. It divides the matrix's shape.
type Block struct {
	Rows, Cols int
}

// blocks returns how many blocks a matrix has down and across.
func (s *Signature) blocks(block Block, matrix Tensor) (down, across int) {
	ok := block.Rows > 0 && block.Cols > 0 && matrix.Rows%block.Rows == 0 && matrix.Cols%block.Cols == 0
	s.Require(ok, "blocks of %d×%d do not divide %v", block.Rows, block.Cols, matrix)
	if !ok {
		return 0, 0
	}
	return matrix.Rows / block.Rows, matrix.Cols / block.Cols
}

// Pool gives each block one score: the sum of its kept weights' scores, or of their squares. The
// sum is taken in float64, row by row and left to right, and rounded once. A [Select] on Sums and
// Alive, and then a [Spread], prunes whole blocks.
type Pool struct {
	Scoring
	Scored
	Block   Block
	Squares bool
	Sums    Tensor // float32 [blocks down, blocks across]
	Alive   Tensor // bits, shaped as Sums: 1 for a block with any weight kept
}

// Name returns "pool".
func (*Pool) Name() string { return "pool" }

// Describe implements [Op].
func (op *Pool) Describe(s *Signature) {
	s.scoring(&op.Scoring)
	s.scored("Scored", &op.Scored, op.Score, Reads)
	down, across := s.blocks(op.Block, op.Mask)
	s.Tensor("Sums", &op.Sums, Writes, Float32, down, across)
	s.Tensor("Alive", &op.Alive, Writes, Bit, down, across)
}

// Spread clears the bits of Mask in each block that is not alive.
type Spread struct {
	Alive Tensor // bits [blocks down, blocks across]
	Block Block
	Mask  Tensor // bits [rows, cols]
}

// Name returns "spread".
func (*Spread) Name() string { return "spread" }

// Describe implements [Op].
func (op *Spread) Describe(s *Signature) {
	down, across := s.blocks(op.Block, op.Mask)
	s.Tensor("Alive", &op.Alive, Reads, Bit, down, across)
	s.Tensor("Mask", &op.Mask, Updates, Bit, op.Mask.Rows, op.Mask.Cols)
}
