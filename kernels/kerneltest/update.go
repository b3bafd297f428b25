package kerneltest

import (
	"fmt"

	"github.com/espalier/espalier/kernels"
)

type updateCase struct {
	model
	clip   float32
	norms  []float32 // one for each round
	packed bool      // the matrices have packed forms, and products look at them afterwards
}

func init() {
	var table []updateCase
	for _, m := range models {
		table = append(table, updateCase{model: m, clip: 1, norms: []float32{2.5}})
	}
	table = append(table,
		updateCase{model: mixedModel, clip: 2, norms: []float32{0.5, 0, 7, nan, infinity}},
		updateCase{model: mixedModel, norms: []float32{2.5, nan}},
		updateCase{model: mixedModel, clip: 1, norms: []float32{2.5, nan}, packed: true},
		updateCase{model: model{"changing", []modelTensor{{shape{48, 64}, changing}}}, norms: []float32{1}, packed: true},
	)
	for _, c := range table {
		name := fmt.Sprintf("%s,clip=%v,packed=%v", c.name, c.clip, c.packed)
		add(name, c.adamW)
		add(name, func(b *builder) *kernels.SGD { return &kernels.SGD{Update: c.update(b, true, false), Momentum: 0.9} })
	}
	for _, packed := range []bool{false, true} {
		c := updateCase{model: keptModel, clip: 1, norms: []float32{2.5, 2.5, nan}, packed: packed}
		name := fmt.Sprintf("packed=%v", packed)
		addWithStorage(name, inKept, c.adamW)
	}
	addWithStorage("no-momentum", inKept, func(b *builder) *kernels.SGD {
		return &kernels.SGD{Update: updateCase{model: keptModel, norms: []float32{1}}.update(b, false, false)}
	})
	addForHalf("scaled", func(b *builder) *kernels.AdamW {
		op := table[4].adamW(b)
		op.Scale = b.scalar(4)
		return op
	})
	add("no-momentum", func(b *builder) *kernels.SGD { return &kernels.SGD{Update: table[4].update(b, false, false)} })
}

func (c updateCase) adamW(b *builder) *kernels.AdamW {
	// Settings far from the usual ones give every term a visible share of the result.
	return &kernels.AdamW{
		Update: c.update(b, true, true), Beta1: 0.8, Beta2: 0.9, Epsilon: 0.05,
		Corrections: vector(b, kernels.Float32, 0.36+0.1*float32(b.round), 0.19),
	}
}

func (c updateCase) update(b *builder, mean, variance bool) kernels.Update {
	norm := pick(b, c.norms...)
	u := kernels.Update{Norm: b.scalar(norm), Rate: b.scalar(0.3 + 0.1*float32(b.round)), Clip: c.clip, WeightDecay: 0.2}
	skipped := !isFinite(float64(norm))
	b.exactZeros, b.exact, b.mayRound = !c.packed, skipped && !c.packed, c.packed && b.rounding.IsHalf()
	gradients := b.normal
	if skipped {
		gradients = b.oneOf(1, nan, infinity)
	}
	for i, t := range c.tensors {
		p := kernels.Parameter{Decay: i%3 != 1}
		if c.packed && t.rows > 1 {
			p.Weights = b.weights(t.rows, t.cols, t.mask)
			b.probe(p.Weights)
		} else {
			p.Weights = b.stored(t.rows, t.cols, t.mask, b.normal)
		}
		p.Grad = b.like(p.Weights, gradients)
		if mean {
			p.Mean = b.like(p.Weights, b.normal)
		}
		if variance {
			p.Variance = b.like(p.Weights, func(_, _ int) float32 { return 0.01 + b.random.Float32() })
		}
		u.Parameters = append(u.Parameters, p)
	}
	return u
}
