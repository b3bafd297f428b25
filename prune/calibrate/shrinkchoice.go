package calibrate

import (
	"cmp"
	"math"
	"slices"

	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/nn"
	"github.com/espalier/espalier/nn/family"
	"github.com/espalier/espalier/prune"
	"github.com/espalier/espalier/prune/calibrate/internal/transfer"
)

// unitCosts estimate what the loss would gain if a head, a neuron or a whole sublayer were gone: the sum, over the
// tokens, of the square of its output times the gradient there.
type unitCosts struct {
	units []float64
	whole float64
}

// measureUnits records the costs of the units whose outputs a sublayer's last product reads.
func (p *pass) measureUnits(last nn.Product, units int) *unitCosts {
	costs := &unitCosts{units: make([]float64, units)}
	effects, live := nn.Multiply(last.Input.Float32(), last.Input.Gradient()).Tensor()
	out := p.session.Reserve("a batch of each stream", kernels.Float32, effects.Rows, effects.Cols)
	p.graph.Record(kernels.Assign(live, out, effects))
	starts := p.text.starts[last.Input.Along()]
	p.afterBatch = func(index int) error {
		values, err := transfer.Floats(out.RowRange(0, starts[index+1]-starts[index]))
		width := out.Cols / units
		for row := range slices.Chunk(values, out.Cols) {
			whole := 0.0
			for unit := range costs.units {
				effect := sum(row[unit*width:][:width])
				costs.units[unit] += effect * effect
				whole += effect
			}
			costs.whole += whole * whole
		}
		return err
	}
	return costs
}

func (j *job) unitsOf(sub *sublayer) int {
	if sub.feedForward {
		return sub.output().Shape()[1]
	}
	return j.network.Shape().Heads
}

func (j *job) unitCostsOf(sub *sublayer) *unitCosts {
	return j.sensitivities[sub][len(sub.products)-1].units
}

// A candidate is a smaller network that has lost enough weights.
type candidate struct {
	family.Cut
	network family.Model
}

// candidates lists, for each number of layers and of heads, the widest feed-forward blocks that reach the goal.
func (j *job) candidates(goal ShrinkGoal) (all []candidate, err error) {
	shape := j.network.Shape()
	layers := min(shape.Layers, cmp.Or(shape.DecoderLayers, shape.Layers))
	if goal.Layers != nil && (*goal.Layers < 0 || *goal.Layers >= layers) {
		return nil, fault.Input("%d layers cannot go: the model has %d, and must keep one", *goal.Layers, layers)
	}
	if goal.Heads != nil && (*goal.Heads < 0 || *goal.Heads >= shape.Heads) {
		return nil, fault.Input("%d heads cannot go: each layer has %d, and must keep one", *goal.Heads, shape.Heads)
	}
	// Runtimes quantise rows, and cut them into vectors, in runs of 32.
	step := 32
	for step > 1 && shape.Hidden < 16*step {
		step /= 2
	}
	var refusal error // the family's first
	allowed := false  // whether the family can lose any of these layers and heads
	for _, lostLayers := range choices(goal.Layers, layers) {
		for _, lostHeads := range choices(goal.Heads, shape.Heads) {
			c := candidate{Cut: family.Cut{Layers: lostLayers, Heads: lostHeads}}
			if c.network, err = j.network.Shrunk(c.Cut); err != nil {
				refusal = cmp.Or(refusal, err)
				continue
			}
			allowed = true
			excess := float64(blockWeights(c.network)) - (1-goal.Sparsity)*float64(blockWeights(j.network))
			if excess > 1e-6 {
				hidden := shape.Hidden - int(math.Ceil(excess/float64(j.neuronWeights(lostLayers))-1e-9))
				if hidden < step {
					continue
				}
				c.Neurons = shape.Hidden - hidden/step*step
				if c.network, err = j.network.Shrunk(c.Cut); err != nil {
					continue // A decoder may be narrower than its encoder.
				}
			}
			all = append(all, c)
		}
	}
	switch {
	case !allowed:
		return nil, refusal
	case len(all) == 0:
		return nil, fault.Input("no smaller model with such layers and heads loses %v of the blocks' weights: let more of them go", goal.Sparsity)
	}
	return all, nil
}

// choices lists the one that was given, or else all from 0 up to below limit.
func choices(given *int, limit int) (all []int) {
	if given != nil {
		return []int{*given}
	}
	for count := range limit {
		all = append(all, count)
	}
	return all
}

// blockWeights counts those of the matrices inside a network's blocks.
func blockWeights(network family.Model) (weights int64) {
	blocks := network.Shape().Blocks
	for _, p := range network.Parameters().All() {
		if p.IsMatrix() && slices.ContainsFunc(blocks, func(pattern string) bool { return prune.Match(pattern, p.Name()) }) {
			weights += p.Size()
		}
	}
	return weights
}

// neuronWeights counts those that go if each layer that is left loses one neuron.
func (j *job) neuronWeights(lostLayers int) (weights int64) {
	for _, sub := range j.sublayers {
		for _, p := range sub.matrices() {
			if sub.feedForward && sub.layer >= lostLayers {
				weights += p.Size() / int64(j.unitsOf(sub))
			}
		}
	}
	return weights
}

// A choice is a candidate, with the layers and the heads that go. The solver chooses the neurons.
type choice struct {
	candidate
	removed map[*sublayer]bool
	heads   map[*sublayer][]bool // true for those that go
	cost    float64
}

// choose returns the candidate of the least estimated cost.
func (j *job) choose(candidates []candidate) (best choice) {
	for i, c := range candidates {
		one := j.estimate(c)
		if i == 0 || one.cost < best.cost {
			best = one
		}
	}
	return best
}

// layerCost weighs the estimate for a whole layer against the sum of those for single units, when their numbers are chosen.
// It did best on SmolLM2-135M.
const layerCost = 0.4

func (j *job) estimate(c candidate) choice {
	result := choice{candidate: c, removed: map[*sublayer]bool{}, heads: map[*sublayer][]bool{}}
	for _, s := range j.stacks {
		layers := s.sublayers[len(s.sublayers)-1].layer + 1
		narrowed, removed := make([]float64, layers), make([]float64, layers)
		for _, sub := range s.sublayers {
			costs := j.unitCostsOf(sub)
			removed[sub.layer] += costs.whole
			var gone []bool
			if sub.feedForward {
				gone = cheapest(costs.units, c.Neurons)
			} else {
				gone = j.cheapestHeads(sub, c.network.Shape())
				result.heads[sub] = gone
			}
			for unit, cost := range costs.units {
				if gone[unit] {
					narrowed[sub.layer] += cost
				}
			}
		}
		extra := make([]float64, layers)
		for layer := range extra {
			extra[layer] = removed[layer] - narrowed[layer]
			result.cost += narrowed[layer]
		}
		gone := cheapest(extra, c.Layers)
		for _, sub := range s.sublayers {
			result.removed[sub] = gone[sub.layer]
			if gone[sub.layer] && sub.feedForward {
				result.cost += layerCost*removed[sub.layer] - narrowed[sub.layer]
			}
		}
	}
	return result
}

// cheapest marks so many of the lowest costs.
func cheapest(costs []float64, count int) []bool {
	order, marked := make([]int, len(costs)), make([]bool, len(costs))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(costs[a], costs[b]) })
	for _, i := range order[:count] {
		marked[i] = true
	}
	return marked
}

// cheapestHeads takes the same number from each group that shares its keys, or else whole groups. Sublayers that share a
// table with a column for each head must lose the same ones.
func (j *job) cheapestHeads(sub *sublayer, smaller family.Shape) (gone []bool) {
	shape := j.network.Shape()
	costs := make([]float64, shape.Heads)
	for _, other := range j.sublayers {
		if other == sub || slices.ContainsFunc(other.parameters, func(p *nn.Parameter) bool { return slices.Contains(sub.parameters, p) }) {
			for head, cost := range j.unitCostsOf(other).units {
				costs[head] += cost
			}
		}
	}
	groups, groupsLeft := cmp.Or(shape.KeyHeads, shape.Heads), cmp.Or(smaller.KeyHeads, smaller.Heads)
	var ofGroups []float64
	for group := range slices.Chunk(costs, shape.Heads/groups) {
		total := 0.0
		for _, cost := range group {
			total += cost
		}
		gone, ofGroups = append(gone, cheapest(group, len(group)-smaller.Heads/groupsLeft)...), append(ofGroups, total)
	}
	groupGone := cheapest(ofGroups, groups-groupsLeft)
	for head := range gone {
		gone[head] = gone[head] || groupGone[head*groups/shape.Heads]
	}
	return gone
}
