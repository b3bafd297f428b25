package calibrate

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/espalier/espalier/nn"
)

// A sensitivity says how much the model's loss feels an error in one product. It is made of the squared gradients at
// the product's outputs, which are the diagonal of the Fisher information.
type sensitivity struct {
	rows   [][]float32 // for each matrix: the sum over the text
	inputs []float32   // the mean square of each input, where each token counts as much as its gradient does
	units  *unitCosts  // only for a sublayer's last product, and only when shrinking
}

// measuredBatches is how many the sensitivities are summed over.
const measuredBatches = 8

// measureSensitivities takes the gradient of the loss back through the dense model, a part at a time.
func (j *job) measureSensitivities(ctx context.Context) error {
	defer func(whole *text) { j.text = whole }(j.text)
	j.text = j.text.subsampled(measuredBatches)
	var parts []*part
	var states []state // before each part; only some are held at a time
	subs, startsStack := map[*part]*sublayer{}, map[*part]bool{}
	var memory *stream
	for _, s := range j.stacks {
		x, err := j.embed(ctx, s, j.dense)
		if err != nil {
			return err
		}
		own := s.parts()
		for _, sub := range s.sublayers {
			subs[&sub.part] = sub
		}
		startsStack[own[0]] = true
		spacing := int(math.Ceil(math.Sqrt(float64(len(own)))))
		for i, one := range own {
			parts, states = append(parts, one), append(states, state{memory: memory})
			if i%spacing == 0 {
				states[len(states)-1].x = x.clone()
			}
			if err := j.advance(ctx, one, j.dense, state{x, memory}); err != nil {
				return err
			}
		}
		memory = x
	}
	gradient := state{x: memory}
	if err := j.startGradient(ctx, gradient.x); err != nil {
		return err
	}
	for at := len(parts) - 1; at >= 0; at-- {
		if err := j.recompute(ctx, parts, states, at); err != nil {
			return err
		}
		if states[at].memory != nil && gradient.memory == nil {
			gradient.memory = states[at].memory.like()
		}
		if err := j.backward(parts[at], subs[parts[at]], states[at], gradient).run(ctx, j.dense); err != nil {
			return err
		}
		if sub := subs[parts[at]]; sub != nil {
			j.progress("measuring", len(j.sublayers)-sub.index, sub)
		}
		states[at] = state{}
		if startsStack[parts[at]] {
			gradient = state{x: gradient.memory}
		}
	}
	return nil
}

// recompute fills in the states up to one, from the last that is held.
func (j *job) recompute(ctx context.Context, parts []*part, states []state, at int) error {
	if states[at].x != nil {
		return nil
	}
	if err := j.recompute(ctx, parts, states, at-1); err != nil {
		return err
	}
	states[at].x = states[at-1].x.like()
	return j.forward(parts[at-1], states[at-1], states[at].x).run(ctx, j.dense)
}

// startGradient replaces the result of the last stack with the loss's gradient there. In a model without a head every
// direction matters alike, so the gradient is random.
func (j *job) startGradient(ctx context.Context, x *stream) error {
	if j.stacks[len(j.stacks)-1].head == nil {
		random := rand.New(rand.NewPCG(0, 0))
		for i := range x.all() {
			x.values[i] = float32(2*random.IntN(2) - 1)
		}
		return nil
	}
	p, loss := j.lossGradient(x)
	random := rand.New(rand.NewPCG(0, 0))
	return p.withSession(j.dense, func() error {
		for index := range j.text.batches {
			err := p.runBatch(ctx, index, func(batch []nn.Example) error {
				return p.graph.Accumulate(withRandomLabels(batch, len(j.network.Shape().Labels), random), float64(loss.Tokens(batch)))
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// withRandomLabels is for a classifier. One that is sure of the right label has no gradient, though an error could
// still change its mind.
func withRandomLabels(batch []nn.Example, labels int, random *rand.Rand) []nn.Example {
	if labels == 0 {
		return batch
	}
	batch = slices.Clone(batch)
	for i, e := range batch {
		batch[i].Tokens = map[string][]int32{"input": e.Tokens["input"], "label": {random.Int32N(int32(labels))}}
	}
	return batch
}

func (r *runner) lossGradient(x *stream) (*pass, *nn.Loss) {
	p, state, loss := r.loss(x)
	p.graph.BackwardToInputs(nn.Trace{}, nil)
	p.write(x, state.Gradient())
	return p, loss
}

// backward returns the pass that takes the gradients back through a part, and adds to the memory's. If the part is a
// sublayer, it gets its sensitivities.
func (j *job) backward(one *part, sub *sublayer, in, gradient state) *pass {
	p := j.newPass(one, nil)
	x, memory := p.read(in.x, true), p.read(in.memory, true)
	y, trace := p.apply(one, x, memory)
	y.AddGradient(p.read(gradient.x, false))
	if in.memory != nil {
		memory.AddGradient(p.read(gradient.memory, false))
	}
	sensitivities := make([]*sensitivity, len(trace.Products))
	p.graph.BackwardToInputs(trace, func(index int) {
		sensitivities[index] = p.recordSensitivity(trace.Products[index])
		if j.shrinking && index == len(sensitivities)-1 {
			sensitivities[index].units = p.measureUnits(trace.Products[index], j.unitsOf(sub))
		}
	})
	p.write(gradient.x, x.Gradient())
	if in.memory != nil {
		p.write(gradient.memory, memory.Gradient())
	}
	if sub != nil {
		p.results = append(p.results, func() error {
			j.sensitivities[sub] = sensitivities
			return nil
		})
	}
	return p
}

// recordSensitivity records the sums that make a product's sensitivity.
func (p *pass) recordSensitivity(product nn.Product) *sensitivity {
	s := &sensitivity{rows: make([][]float32, len(product.Outputs))}
	var ofToken nn.Value
	for i, y := range product.Outputs {
		dy := y.Gradient().Float32()
		squares := nn.Multiply(dy, dy)
		p.sumColumns(squares, func(sums []float32) { s.rows[i] = sums })
		if sum := nn.Sum(squares, nn.Columns); i == 0 {
			ofToken = sum
		} else {
			ofToken = nn.Add(ofToken, sum)
		}
	}
	x := product.Input.Float32()
	p.sumColumns(nn.Multiply(nn.Multiply(x, x), ofToken), func(sums []float32) {
		s.inputs = sums
		scale(s.inputs, 1/cmp.Or(sum(slices.Concat(s.rows...)), 1))
	})
	return s
}

// importance returns how much a squared error costs in each row of a matrix, as a share of the mean. The rows' sums
// are noisy, and leave out how their errors combine, so it narrows the differences between them.
func (s *sensitivity) importance(matrix int) []float32 {
	const power = 0.75
	rows := slices.Clone(s.rows[matrix])
	usual := cmp.Or(sum(rows), 1) / float64(len(rows))
	for i, row := range rows {
		rows[i] = float32(math.Pow(float64(row)/usual+0.01, power))
	}
	scale(rows, float64(len(rows))/sum(rows))
	return rows
}

func sum(values []float32) (total float64) {
	for _, value := range values {
		total += float64(value)
	}
	return total
}

func scale(values []float32, factor float64) {
	for i, value := range values {
		values[i] = float32(float64(value) * factor)
	}
}
