package kerneltest

import (
	"fmt"

	"github.com/espalier/espalier/kernels"
)

func init() {
	argMax := func(name string, s shape, values func(*builder) source) {
		add(fmt.Sprintf("%s,%v", name, s), func(b *builder) *kernels.ArgMax {
			live := b.live(s.rows)
			return &kernels.ArgMax{
				Live: live, X: b.batch(kernels.Float32, s.rows, s.cols, values(b)), Index: b.blank(kernels.Int32, 1, s.rows),
			}
		})
	}
	for _, s := range awkwardShapes {
		argMax("negative", s, func(b *builder) source { return b.spread(-10, 1) })
	}
	argMax("ties", shape{9, 2500}, func(b *builder) source {
		return func(r, c int) float32 { return min(b.normal(r, c), 2.5) }
	})
	argMax("zeros", shape{9, 70}, func(b *builder) source { return b.oneOf(-1, -1, -1, 0, negativeZero) })
	argMax("nan", shape{9, 70}, func(b *builder) source { return b.oneOf(nan, nan, nan, -infinity, -3, infinity) })
	argMax("nothing", shape{9, 300}, func(b *builder) source { return b.oneOf(nan, -infinity) })
}
