package kerneltest

import (
	"fmt"

	"github.com/espalier/espalier/internal/element"
	"github.com/espalier/espalier/kernels"
)

// compactModel has rows without padding, as the compact layout needs. The last crosses a tile each way.
var compactModel = model{"compact", []modelTensor{
	{shape{1, 4}, pruned(50)}, {shape{33, 68}, pruned(90)}, {shape{16, 64}, twoOfFour}, {shape{3, 28}, pruned(100)},
	{shape{17, 32}, pruned(0)}, {shape{2, 1028}, pruned(30)}, {shape{70, 100}, pruned(80)}, {shape{258, 260}, pruned(96)},
}}

func init() {
	for _, undo := range []bool{false, true} {
		add(fmt.Sprintf("undo=%v", undo), func(b *builder) *kernels.Compact {
			b.exact = true
			op := &kernels.Compact{Undo: undo}
			for i, t := range compactModel.tensors {
				p := kernels.Parameter{}
				p.Mask = b.mask(t.rows, t.cols, t.mask)
				compact := i != 2
				p.Starts = b.starts(p.Mask, compact)
				for field, state := range []*kernels.Tensor{&p.Grad, &p.Mean, &p.Variance} {
					if i>>field&1 == 0 || field == 0 && i == len(compactModel.tensors)-1 {
						*state = b.unpadded(p.Mask, compact && undo, b.normal)
					}
				}
				op.Parameters = append(op.Parameters, p)
			}
			return op
		})
	}
}

// countKept returns the number of set bits before each row, and then their total.
func (b *builder) countKept(mask kernels.Tensor) []int64 {
	counts := make([]int64, mask.Rows+1)
	for r := range mask.Rows {
		counts[r+1] = counts[r]
		for c := range mask.Cols {
			counts[r+1] += int64(element.View[uint32](cell(b.image, mask, r, c))[0] >> (c % 32) & 1)
		}
	}
	return counts
}

// starts places the Starts of either layout.
func (b *builder) starts(mask kernels.Tensor, compact bool) kernels.Tensor {
	counts := b.countKept(mask)
	if !compact {
		counts[0] = -1
	}
	return vector(b, kernels.Int64, counts...)
}

// unpadded places a value for each kept weight, in either layout, and garbage elsewhere.
func (b *builder) unpadded(mask kernels.Tensor, compact bool, values source) kernels.Tensor {
	wide := b.wide
	b.wide = false
	t := b.blank(kernels.Float32, mask.Rows, mask.Cols)
	b.wide = wide
	if !compact {
		return b.write(t, mask, values)
	}
	for at := range int(b.countKept(mask)[mask.Rows]) {
		b.set(t, at/t.Cols, at%t.Cols, values(at/t.Cols, at%t.Cols))
	}
	return t
}

// layout returns the Starts of a matrix, and what places its gradient and moments. There are Starts only
// in a case from addCompact, on devices that take them. In its second round they say dense.
func (b *builder) layout(rows, cols int, mask kernels.Tensor) (kernels.Tensor, func(source) kernels.Tensor) {
	if !b.compact || !b.target.Info().Compact || !b.peer.Info().Compact {
		return kernels.Tensor{}, func(values source) kernels.Tensor { return b.masked(rows, cols, mask, values) }
	}
	compact := pick(b, true, false, true)
	return b.starts(mask, compact), func(values source) kernels.Tensor { return b.unpadded(mask, compact, values) }
}

// addCompact enters a case whose gradients have Starts. Its matrices are never wide.
func addCompact[Op kernels.Op](name string, build func(*builder) Op) {
	var none Op
	cases[none.Name()] = append(cases[none.Name()], testCase{name: name + ",starts", build: func(b *builder) kernels.Op {
		b.compact = true
		return build(b)
	}})
}
