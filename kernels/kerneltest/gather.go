package kerneltest

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/espalier/espalier/kernels"
)

type gatherCase struct {
	shape
	entries int
	mask    pattern
	add     bool
	rate    float32
}

func init() {
	for _, c := range []gatherCase{
		{shape{1, 1}, 1, unmasked, false, 0},
		{shape{7, 13}, 5, pruned(50), true, 0},
		{shape{33, 32}, 101, pruned(90), false, 0.25},
		{shape{65, 129}, 17, unmasked, true, 0.1},
		{shape{300, 31}, 2, pruned(30), false, 0},
		{shape{130, 128}, 200, pruned(90), true, 0.1},
		{shape{5, 1031}, 3, pruned(0), false, 0},
		{shape{9, 64}, 4, pruned(100), true, 0},
		{shape{1500, 131}, 2, pruned(30), false, 0},
	} {
		name := fmt.Sprintf("%v,of=%d,%s", c.shape, c.entries, c.mask.name)
		add(name, c.forward)
		add(name, c.backward)
	}
	for _, h := range untrained {
		addWithStorage("9x301", h, gatherCase{shape{9, 301}, 20, pruned(70), true, 0.1}.forward)
	}
	addWithStorage("80x301", inKept, gatherCase{shape{80, 301}, 3, pruned(70), false, 0}.backward)
	addWithStorage("9x31", inKept, gatherCase{shape{9, 31}, 20, pruned(0), false, 0}.backward)
	// Shorter batches follow a long one, whose partial sums of the same entry are still in scratch. A GPU takes 32 rows at a time.
	add("shrinking", func(b *builder) *kernels.GatherGrad {
		return gatherCase{shape{200, 32}, 1, pruned(30), false, 0}.backwardOver(b, b.liveAt(200, 0, pick(b, 200, 95, 64)))
	})
}

func (c gatherCase) forward(b *builder) *kernels.Gather {
	b.exactZeros = true
	op := &kernels.Gather{Live: b.live(c.rows), Scale: 1.7}
	table := b.stored(c.entries, c.cols, c.mask, b.normal)
	op.Table, op.Mask, op.Starts, op.Quantization = table.Values, table.Mask, table.Starts, table.Quantization
	op.Index, op.Dropout = b.perRow(c.rows, b.below(c.entries)), b.dropout(c.rate, c.rows)
	if c.add {
		op.Add = b.batch(kernels.Float32, c.rows, c.cols, b.normal)
	}
	op.Out = b.blank(kernels.Float32, c.rows, c.cols)
	return op
}

func (c gatherCase) backward(b *builder) *kernels.GatherGrad {
	return c.backwardOver(b, b.live(c.rows))
}

func (c gatherCase) backwardOver(b *builder, live kernels.Live) *kernels.GatherGrad {
	op := &kernels.GatherGrad{Live: live, Scale: 1.7}
	index, order := make([]int, b.liveRows), make([]int, b.liveRows)
	for r := range index {
		index[r], order[r] = b.below(c.entries)(r), r
	}
	slices.SortStableFunc(order, func(r, s int) int { return cmp.Compare(index[r], index[s]) })
	op.Index = b.perRow(c.rows, func(r int) int { return index[r] })
	op.Order = b.perRow(c.rows, func(r int) int { return order[r] })
	op.DOut = b.batch(kernels.Float32, c.rows, c.cols, b.normal)
	table := b.stored(c.entries, c.cols, c.mask, b.normal)
	op.DTable, op.Mask, op.Starts = table.Values, table.Mask, table.Starts
	return op
}
