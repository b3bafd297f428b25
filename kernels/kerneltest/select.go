package kerneltest

import (
	"math/bits"

	"github.com/espalier/espalier/internal/element"
	"github.com/espalier/espalier/kernels"
)

type selectCase struct {
	scoreCase
	tensors []modelTensor
	perPart int // how many neighbouring parts share a group; zero for all
	grow    bool
	protect bool
	scales  []float32 // repeated over the parts
	shares  []float64 // of a group's candidates, in each round
}

func init() {
	mixed, many, large := mixedModel.tensors, manyModel(manyTensors).tensors, []modelTensor{
		{shape{512, 128}, pruned(10)}, {shape{101, 33}, pruned(50)}, {shape{3, 20011}, unmasked},
	}
	enter := func(name string, c selectCase) { add(c.name+","+name, c.build) }
	for _, score := range scoreCases {
		enter("global", selectCase{scoreCase: score, tensors: mixed, shares: []float64{0.4, 0.1, 0.9}})
		enter("grow", selectCase{scoreCase: score, tensors: mixed, grow: true, perPart: 4, shares: []float64{0.3, 0.8}})
	}
	half := []float64{0.5}
	for _, score := range []scoreCase{byMagnitude, byTies, byProduct} {
		addWithStorage(score.name+",protect", inKept, selectCase{scoreCase: score, tensors: keptModel.tensors, protect: true, shares: half}.build)
	}
	for _, score := range []scoreCase{byMagnitude, byTies} {
		for _, c := range []struct {
			name string
			selectCase
		}{
			{"single", selectCase{tensors: []modelTensor{{shape{1, 1}, unmasked}}, shares: []float64{1, 0}}},
			{"extremes", selectCase{tensors: mixed, shares: []float64{0, 1e-9, 0.9999, 1, 1.5, 1 << 32}}},
			{"module", selectCase{tensors: mixed, perPart: 1, shares: []float64{0.5, 0, 2}}},
			{"protect", selectCase{tensors: mixed, perPart: 3, protect: true, shares: []float64{0.5, 2}}},
			{"protect-grow", selectCase{tensors: mixed, protect: true, grow: true, shares: []float64{0.5, 2}}},
			{"scales", selectCase{tensors: mixed, scales: []float32{0.5, 1, 1.0 / 3, 2}, shares: half}},
			{"odd-scales", selectCase{tensors: mixed, scales: []float32{-1, 0, 1e-40}, shares: []float64{0.3, 0.7}}},
			{"many", selectCase{tensors: many, shares: half}},
			{"many-groups", selectCase{tensors: many, perPart: 7, shares: half}},
			{"large", selectCase{tensors: large, shares: []float64{0.6}}},
		} {
			c.scoreCase = score
			enter(c.name, c.selectCase)
		}
	}
	equal := scoreCase{"equal", kernels.ScoreMagnitude, func(b *builder) source { return b.oneOf(0, negativeZero) }}
	enter("large", selectCase{scoreCase: equal, tensors: large[1:], shares: []float64{0.77}})
	// A GPU adds up the ties of earlier chunks with a thread for each of 256.
	enter("many-chunks", selectCase{scoreCase: equal, tensors: manyModel(300).tensors, shares: []float64{0.95}})
	enter("many-modules", selectCase{scoreCase: byTies, tensors: many[:70], perPart: 1, shares: half})
}

func (c selectCase) build(b *builder) *kernels.Select {
	op := &kernels.Select{Scoring: c.scoring(b), Grow: c.grow}
	var counts []int64
	var scales []float32
	for i, t := range c.tensors {
		part := kernels.SelectPart{Scored: c.scored(b, t.shape, t.bits(), c.grow)}
		if c.perPart > 0 {
			part.Group = i / c.perPart
		}
		if c.protect && i%4 != 1 {
			part.Protect = b.mask(t.rows, t.cols, pruned(60))
		}
		if c.scales != nil {
			scales = append(scales, c.scales[i%len(c.scales)])
		}
		if part.Group == len(counts) {
			counts = append(counts, 0)
		}
		counts[part.Group] += b.candidates(part, c.grow)
		op.Parts = append(op.Parts, part)
	}
	for group, candidates := range counts {
		share := pick(b, c.shares...)
		counts[group] = int64(share * float64(candidates))
		if share > 0 {
			counts[group] = max(counts[group], 1)
		}
	}
	op.Counts = vector(b, kernels.Int64, counts...)
	if scales != nil {
		op.Scales = vector(b, kernels.Float32, scales...)
	}
	return op
}

// candidates counts the bits of a part that a select may flip.
func (b *builder) candidates(part kernels.SelectPart, grow bool) (count int64) {
	for r := range part.Mask.Rows {
		for c := 0; c < part.Mask.Cols; c += 32 {
			word := element.View[uint32](cell(b.image, part.Mask, r, c))[0]
			if grow {
				word ^= 1<<min(part.Mask.Cols-c, 32) - 1
			}
			if !part.Protect.IsZero() {
				word &^= element.View[uint32](cell(b.image, part.Protect, r, c))[0]
			}
			count += int64(bits.OnesCount32(word))
		}
	}
	return count
}
