package kerneltest

import (
	"fmt"

	"github.com/espalier/espalier/kernels"
)

func init() {
	for _, dtype := range []kernels.DType{kernels.Float32, kernels.BFloat16, kernels.Float16, kernels.Int32, kernels.Int64, kernels.Bit, kernels.Int8} {
		for _, s := range []shape{{1, 1}, {7, 13}, {33, 129}, {4, 64}, {3, 4099}} {
			add(fmt.Sprintf("%v,%v", dtype, s), func(b *builder) *kernels.Copy {
				b.exact = true
				return &kernels.Copy{X: b.randomBits(dtype, s), Out: b.blank(dtype, s.rows, s.cols)}
			})
		}
	}
}

// randomBits places a tensor of random bits.
func (b *builder) randomBits(dtype kernels.DType, s shape) kernels.Tensor {
	if dtype == kernels.Bit {
		return b.mask(s.rows, s.cols, pruned(50))
	}
	t := b.blank(dtype, s.rows, s.cols)
	for r := range s.rows {
		row := rowExtent(t, r).of(b.image)
		for i := range row {
			// Leaving out one bit of the exponent keeps every float finite.
			row[i] = byte(b.random.Uint32()) &^ byte(i%2*4)
		}
	}
	return t
}
