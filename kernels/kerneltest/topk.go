package kerneltest

import (
	"fmt"

	"github.com/espalier/espalier/kernels"
)

func init() {
	topK := func(name string, s shape, k int, values func(*builder) source) {
		add(fmt.Sprintf("%s,%v,k=%d", name, s, k), func(b *builder) *kernels.TopK {
			live := b.live(s.rows)
			return &kernels.TopK{
				Live: live, X: b.batch(kernels.Float32, s.rows, s.cols, values(b)),
				Index: b.blank(kernels.Int32, s.rows, k), LogProbability: b.blank(kernels.Float32, s.rows, k),
			}
		})
	}
	for _, s := range awkwardShapes {
		topK("negative", s, min(5, s.cols), func(b *builder) source { return b.spread(-10, 3) })
	}
	topK("large", shape{3, 2500}, 1, func(b *builder) source { return b.spread(200, 30) })
	topK("all", shape{3, 37}, 37, func(b *builder) source { return b.normal })
	topK("rising", shape{2, 300}, 19, func(*builder) source { return func(_, c int) float32 { return float32(c) / 64 } })
	topK("ties", shape{5, 2500}, 24, func(b *builder) source {
		return func(r, c int) float32 { return min(b.normal(r, c), 2.5) }
	})
	topK("zeros", shape{5, 70}, 9, func(b *builder) source { return b.oneOf(-1, -1, -1, 0, negativeZero) })
	amongNonFinite := func(name string, values ...float32) {
		topK(name, shape{5, 70}, 30, func(b *builder) source {
			b.nonFinite = true
			return b.oneOf(values...)
		})
	}
	amongNonFinite("nan", nan, nan, nan, -infinity, -3)
	amongNonFinite("infinity", nan, 1, 2, infinity)
	amongNonFinite("nothing", nan, -infinity)
}
