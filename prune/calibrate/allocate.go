package calibrate

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/nn"
	"github.com/espalier/espalier/prune"
)

// A histogram counts a matrix's weights by the logarithm of what it would cost to prune each. Its bins are the leading
// bits of a float32.
type histogram [1 << (31 - binShift)]int64

const (
	binShift    = 20
	infiniteBin = 0x7F800000 >> binShift // Those of NaN follow it.
)

// A claim is a matrix that takes a share of the pruning.
type claim struct {
	p           *nn.Parameter
	costs       *histogram
	least, most float64 // its sparsity
}

// allocate decides how much each matrix loses.
func (j *job) allocate(ctx context.Context, goal Goal) error {
	_, group := goal.Pattern.Groups()
	var claims []claim
	for _, sub := range j.sublayers {
		for at, product := range sub.products {
			for i, p := range product.matrices {
				if !slices.Contains(goal.Matrices, p.Name()) {
					continue
				}
				own := slices.IndexFunc(goal.Overrides, func(o prune.Override) bool { return prune.Match(o.Name, p.Name()) })
				switch {
				case own >= 0:
					j.goals[p] = newMatrixGoal(p, goal.Pattern, goal.Overrides[own].Sparsity)
				case j.options.Method != Auto || goal.Scope == prune.Module || group > 0:
					j.goals[p] = newMatrixGoal(p, goal.Pattern, goal.Sparsity)
				default:
					m, err := readMatrix(j.dense, p.Name())
					if err = cmp.Or(err, ctx.Err()); err != nil {
						return err
					}
					claims = append(claims, newClaim(p, m, j.sensitivities[sub][at], i, goal))
				}
			}
		}
	}
	return j.share(claims, goal)
}

func newMatrixGoal(p *nn.Parameter, pattern prune.Pattern, sparsity float64) *matrixGoal {
	return &matrixGoal{pattern: pattern, pruned: int64(math.Round(sparsity * float64(p.Size()/unitSize(p, pattern))))}
}

func unitSize(p *nn.Parameter, pattern prune.Pattern) int64 {
	unit := pattern.Unit(p.Shape()[0], p.Shape()[1])
	return int64(unit.Rows * unit.Cols)
}

// newClaim estimates the cost of pruning a weight as its square, times its input's, times its row's squared gradient.
func newClaim(p *nn.Parameter, m *matrix, s *sensitivity, index int, goal Goal) claim {
	c := claim{p: p, costs: new(histogram)}
	whole := sum(s.rows[index]) / float64(m.mask.Rows)
	for r, importance := range s.importance(index) {
		factor := importance * float32(whole)
		for col, w := range m.row(r) {
			c.costs[math.Float32bits(factor*s.inputs[col]*w*w)>>binShift%uint32(len(c.costs))]++
		}
	}
	c.least = 1 - float64(m.mask.Count())/float64(p.Size())
	// The estimate is for one weight alone, and would too readily empty a matrix.
	units := float64(p.Size() / unitSize(p, goal.Pattern))
	c.most = max(c.least, math.Floor(units*min(cmp.Or(goal.Cap, 1), 1-(1-goal.Sparsity)/4)+1e-6)/units)
	return c
}

// below returns the share of the weights that cost less than a threshold, which is a bin and a part of the next.
func (c claim) below(threshold float64) float64 {
	bin := int(threshold)
	count := float64(c.costs[bin]) * (threshold - float64(bin))
	for _, inBin := range c.costs[:bin] {
		count += float64(inBin)
	}
	return count / float64(c.p.Size())
}

// share finds the threshold of cost at which the claims together reach the goal's sparsity.
func (j *job) share(claims []claim, goal Goal) error {
	const trust = 0.75 // in the estimate, against the same share for all
	var size float64
	for _, c := range claims {
		if slices.Max(c.costs[infiniteBin:]) > 0 {
			return fault.Input("the model's gradients are not finite on the calibration text: its weights are damaged")
		}
		size += float64(c.p.Size())
	}
	// Past the ends of the histograms, all the matrices move alike.
	sparsityAt := func(c claim, threshold float64) float64 {
		inside := min(max(threshold, 0), float64(len(c.costs))-1e-9)
		return min(max(trust*c.below(inside)+(1-trust)*goal.Sparsity+threshold-inside, c.least), c.most)
	}
	low, high := -1.0, float64(len(histogram{})+1)
	for range 60 {
		middle, pruned := (low+high)/2, 0.0
		for _, c := range claims {
			pruned += sparsityAt(c, middle) * float64(c.p.Size())
		}
		if pruned < goal.Sparsity*size {
			low = middle
		} else {
			high = middle
		}
	}
	owed := 0.0 // weights that rounding has left to later matrices
	for _, c := range claims {
		wanted := sparsityAt(c, high)*float64(c.p.Size()) + owed
		g := newMatrixGoal(c.p, goal.Pattern, min(max(wanted/float64(c.p.Size()), 0), c.most))
		j.goals[c.p], owed = g, wanted-float64(g.pruned*unitSize(c.p, goal.Pattern))
	}
	return nil
}
