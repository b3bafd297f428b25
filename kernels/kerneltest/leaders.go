package kerneltest

import (
	"fmt"

	"github.com/espalier/espalier/kernels"
)

func init() {
	leaders := func(c scoreCase, n, m int, s shape, p pattern) {
		add(fmt.Sprintf("%s,%d:%d,%v,%s", c.name, n, m, s, p.name), func(b *builder) *kernels.Leaders {
			return &kernels.Leaders{
				Scoring: c.scoring(b), Scored: c.scored(b, s, p, false), N: n, M: m,
				Out: b.blank(kernels.Bit, s.rows, s.cols),
			}
		})
	}
	for _, c := range scoreCases {
		leaders(c, 2, 4, shape{7, 44}, pruned(20))
	}
	addWithStorage("2:4", inKept, func(b *builder) *kernels.Leaders {
		return &kernels.Leaders{Scored: byMagnitude.scored(b, shape{7, 300}, pruned(20), false), N: 2, M: 4, Out: b.blank(kernels.Bit, 7, 300)}
	})
	leaders(byMagnitude, 1, 2, shape{1, 2}, pruned(0))
	leaders(byTies, 1, 4, shape{33, 132}, pruned(50))
	leaders(byTies, 3, 8, shape{5, 1032}, pruned(30))
	leaders(byTies, 15, 16, shape{17, 48}, pruned(5))
	leaders(byTies, 7, 32, shape{9, 96}, pruned(70))
	leaders(byMagnitude, 2, 4, shape{3, 32}, pruned(100))
	leaders(byMagnitude, 2, 4, shape{200, 128}, pruned(0))
}
