package gpu

import "github.com/espalier/espalier/kernels"

func init() { register(planTransposable) }

// planTransposable gives eight threads to four words, one below the other.
func planTransposable(p *plan, op *kernels.Transposable) {
	p.launchOverWords("transposable.cu", "transposable", op.Out, 2, scoringOf(op.Scoring), scoredOf(op.Score, op.Scored), op.Out)
}
