package prune

import (
	"cmp"
	"math"

	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/nn"
)

// defaultPenalty is about what one kept weight is worth to a small model's loss, times the number that are kept.
const defaultPenalty = 0.2

// Noise returns what the criterion trains a matrix with, which is none for all but [Variational] and [L0].
func (c Criterion) Noise() kernels.Noise {
	return map[Criterion]kernels.Noise{Variational: kernels.NoiseGaussian, L0: kernels.NoiseGate}[c]
}

// resolvePenalty checks what a criterion with noise needs of a config whose schedule has been resolved.
func (c Config) resolvePenalty() (float64, error) {
	_, lottery := c.lottery()
	switch {
	case c.Criterion.Noise() == 0 && c.Penalty != 0:
		return 0, fault.Input("a penalty is given, but the criterion %q has none: use variational or l0", c.Criterion)
	case c.Criterion.Noise() == 0:
		return 0, nil
	case !(c.Penalty >= 0) || math.IsInf(c.Penalty, 0):
		return 0, fault.Input("the penalty is %v, but must be positive and finite", c.Penalty)
	case c.Start > 0 || lottery || c.Regrowth.Growth != 0:
		return 0, fault.Input("the criterion %q learns one mask from all the weights, so it does not go with a starting sparsity, "+
			"lottery rounds or regrowth", c.Criterion)
	case c.timetable().end == 0:
		return 0, fault.Input("the criterion %q is learned in training, so it needs a run whose pruning ends after step 0", c.Criterion)
	}
	return cmp.Or(c.Penalty, defaultPenalty), nil
}

// recordNoise sets the penalty, which rises over the first half of the steps up to the last prune, and ends with that.
func (p *Pruner) recordNoise() error {
	var size int64
	for _, m := range p.matrices {
		if p.session.NoiseLevels(m.Parameter) == nil {
			return fault.Input("the criterion %q needs noise on %s: give the session the storage from Config.Storage", p.config.Criterion, m.Name())
		}
		size += m.Size()
	}
	end, full := p.timetable.end, p.config.Penalty/(float64(size)*(1-p.timetable.final()))
	p.session.SetNoisePenalty(func(update int) float64 {
		if update > end {
			return 0
		}
		return full * min(1, 2*float64(update)/float64(end))
	})
	p.endNoise = p.session.EndNoise()
	return nil
}

// learnedScores records the scores of a noisy matrix, but for their signs.
func (r *ranking) learnedScores(g *nn.Graph, m matrix) kernels.Tensor {
	scores := g.Temporary("learned scores", kernels.Float32, m.rows, m.cols)
	op := &kernels.Elementwise{
		Function: kernels.FunctionSigmoid, X: kernels.Broadcast{Values: r.session.State(r.session.NoiseLevels(m.Parameter)).Values},
		Factor: kernels.Broadcast{Values: r.session.State(m.Parameter).Values}, Scale: 1, Out: scores,
	}
	if r.criterion == Variational {
		g.Record(&kernels.Elementwise{X: op.X, Scale: -0.5, Out: scores})
		op.Function, op.X.Values = kernels.FunctionExp, scores
	}
	g.Record(op)
	return scores
}
