package gpu

import "github.com/espalier/espalier/kernels"

func init() {
	register(planPool)
	register(planSpread)
}

func planPool(p *plan, op *kernels.Pool) {
	p.launchOverWords("pool.cu", "pool", op.Alive, wordBits, scoringOf(op.Scoring), scoredOf(op.Score, op.Scored),
		op.Block.Rows, op.Block.Cols, op.Squares, op.Sums, op.Alive)
}

func planSpread(p *plan, op *kernels.Spread) {
	p.launchOverWords("pool.cu", "spread", op.Mask, 1, op.Alive, op.Block.Rows, op.Block.Cols, op.Mask)
}
