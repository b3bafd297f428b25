package kernels

// Leaders marks, in each run of M columns, the N kept weights with the highest scores, or all kept
// ones if there are fewer. Among equals the later column leads, since [Select] would take the
// earlier. Protecting the leaders lets a select move a mask toward N:M a little at a time.
type Leaders struct {
	Scoring
	Scored
	N, M int    // M is a power of two up to 32, and divides the columns
	Out  Tensor // bits [rows, cols]
}

// Name returns "leaders".
func (*Leaders) Name() string { return "leaders" }

// Describe implements [Op].
func (op *Leaders) Describe(s *Signature) {
	s.scoring(&op.Scoring)
	s.scored("Scored", &op.Scored, op.Score, Reads)
	s.Require(op.N > 0 && op.N < op.M && 32%op.M == 0 && op.Mask.Cols%op.M == 0,
		"%d:%d does not suit %d columns: N must be below M, and M a power of two up to 32 that divides them",
		op.N, op.M, op.Mask.Cols)
	s.Tensor("Out", &op.Out, Writes, Bit, op.Mask.Rows, op.Mask.Cols)
}
