package kerneltest

import (
	"fmt"

	"github.com/espalier/espalier/kernels"
)

func init() {
	pool := func(c scoreCase, s shape, block kernels.Block, p pattern, squares bool) {
		name := fmt.Sprintf("%s,%v,by=%dx%d,%s,squares=%v", c.name, s, block.Rows, block.Cols, p.name, squares)
		add(name, func(b *builder) *kernels.Pool {
			b.exact, b.nonFinite = true, true
			down, across := s.rows/block.Rows, s.cols/block.Cols
			return &kernels.Pool{
				Scoring: c.scoring(b), Scored: c.scored(b, s, p, false), Block: block, Squares: squares,
				Sums: b.blank(kernels.Float32, down, across), Alive: b.blank(kernels.Bit, down, across),
			}
		})
	}
	for i, c := range scoreCases {
		pool(c, shape{6, 70}, kernels.Block{Rows: 2, Cols: 2}, pruned(60), i%3 == 0)
	}
	addWithStorage("6x300", inKept, func(b *builder) *kernels.Pool {
		b.exact = true
		return &kernels.Pool{
			Scoring: byProduct.scoring(b), Scored: byProduct.scored(b, shape{6, 300}, pruned(60), false), Block: kernels.Block{Rows: 2, Cols: 3},
			Sums: b.blank(kernels.Float32, 3, 100), Alive: b.blank(kernels.Bit, 3, 100),
		}
	})
	// Only a sum in the stated order loses the small terms at the same places.
	cancelling := scoreCase{"cancelling", kernels.ScoreSigned, func(b *builder) source { return b.oneOf(1e30, -1e30, 1, 3) }}
	pool(cancelling, shape{16, 120}, kernels.Block{Rows: 4, Cols: 3}, pruned(10), false)

	for i, c := range []struct {
		shape
		block kernels.Block
	}{
		{shape{1, 1}, kernels.Block{Rows: 1, Cols: 1}},
		{shape{7, 67}, kernels.Block{Rows: 1, Cols: 1}},
		{shape{33, 129}, kernels.Block{Rows: 1, Cols: 129}},
		{shape{33, 129}, kernels.Block{Rows: 33, Cols: 1}},
		{shape{15, 245}, kernels.Block{Rows: 3, Cols: 7}},
		{shape{64, 128}, kernels.Block{Rows: 16, Cols: 16}},
		{shape{10, 200}, kernels.Block{Rows: 5, Cols: 40}},
		{shape{130, 264}, kernels.Block{Rows: 1, Cols: 4}},
	} {
		pool(byMagnitude, c.shape, c.block, pruned(30), i%2 == 0)
		pool(byMagnitude, c.shape, c.block, blocks(c.block.Rows, c.block.Cols), i%2 == 1)
		add(fmt.Sprintf("%v,by=%dx%d", c.shape, c.block.Rows, c.block.Cols), func(b *builder) *kernels.Spread {
			return &kernels.Spread{
				Alive: b.mask(c.rows/c.block.Rows, c.cols/c.block.Cols, pruned(pick(b, 50, 100, 0))),
				Block: c.block, Mask: b.mask(c.rows, c.cols, pruned(20)),
			}
		})
	}
}
