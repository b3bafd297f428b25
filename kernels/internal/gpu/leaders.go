package gpu

import "github.com/espalier/espalier/kernels"

func init() { register(planLeaders) }

func planLeaders(p *plan, op *kernels.Leaders) {
	p.launchOverWords("leaders.cu", "leaders", op.Out, wordBits,
		scoringOf(op.Scoring), scoredOf(op.Score, op.Scored), op.N, op.M, op.Out)
}
