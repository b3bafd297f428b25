package kerneltest

import (
	"slices"

	"github.com/espalier/espalier/kernels"
)

func init() {
	for _, s := range slices.Concat(awkwardShapes, []shape{{2051, 2}, {300, 130}, {1100, 33}, {9000, 2}}) {
		add(s.String(), func(b *builder) *kernels.Sum {
			live := b.live(s.rows)
			return &kernels.Sum{
				Live: live, X: b.batch(kernels.Float32, s.rows, s.cols, b.spread(0.5, 1)), Out: b.matrix(1, s.cols, b.normal),
			}
		})
	}
}
