package kerneltest

import (
	"fmt"

	"github.com/espalier/espalier/kernels"
)

func init() {
	best := func(c scoreCase, s shape, p pattern) {
		add(fmt.Sprintf("%s,%v,%s", c.name, s, p.name), func(b *builder) *kernels.Transposable {
			return &kernels.Transposable{
				Scoring: c.scoring(b), Scored: c.scored(b, s, p, false), Out: b.blank(kernels.Bit, s.rows, s.cols),
			}
		})
	}
	for _, c := range scoreCases {
		best(c, shape{12, 44}, pruned(10))
	}
	addWithStorage("8x300", inKept, func(b *builder) *kernels.Transposable {
		return &kernels.Transposable{Scored: byMagnitude.scored(b, shape{8, 300}, pruned(20), false), Out: b.blank(kernels.Bit, 8, 300)}
	})
	best(byMagnitude, shape{4, 4}, pruned(0))
	best(byTies, shape{20, 132}, pruned(50))
	best(byTies, shape{4, 1028}, transposable)
	best(byMagnitude, shape{8, 32}, pruned(100))
	best(byMagnitude, shape{132, 128}, pruned(0))
}
