package kerneltest

import (
	"fmt"
	"math"
	"slices"

	"github.com/espalier/espalier/kernels"
)

func init() {
	// The bits of a case's number choose its parts and its types.
	shapes := slices.Concat(awkwardShapes, []shape{{300, 136}, {9, 24}})
	for i := range 16 {
		s, parts := shapes[i%len(shapes)], i*7%16
		add(fmt.Sprintf("%v,parts=%04b", s, parts), func(b *builder) *kernels.Pointwise {
			op := &kernels.Pointwise{Live: b.live(s.rows)}
			op.X = b.batch(b.float(i%3 == 0), s.rows, s.cols, b.normal)
			if parts&2 != 0 {
				op.Gate = b.batch(b.float(i%5 < 2), s.rows, s.cols, b.gates())
			}
			if parts&4 != 0 {
				op.Dropout = b.dropout(0.4, s.rows)
			}
			if parts&8 != 0 {
				op.Add = b.batch(b.float(i%3 == 1), s.rows, s.cols, b.normal)
			}
			op.Out = b.blank(b.float(parts&1 != 0), s.rows, s.cols)
			b.exactZeros = op.Add.IsZero()
			return op
		})
	}
	add("relu-in-place", func(b *builder) *kernels.Pointwise {
		b.exact = true
		live := b.live(33)
		x := b.batch(b.operand, 33, 65, b.normal)
		return &kernels.Pointwise{Live: live, X: x, Gate: x, Out: x}
	})
	add("add-in-place", func(b *builder) *kernels.Pointwise {
		live := b.live(33)
		sum := b.batch(kernels.Float32, 33, 65, b.normal)
		return &kernels.Pointwise{Live: live, X: b.batch(b.operand, 33, 65, b.normal), Add: sum, Out: sum}
	})
	add("ties-to-even", func(b *builder) *kernels.Pointwise {
		b.exact = true
		halfway := func(_, c int) float32 { return math.Float32frombits(0x3F800000 + uint32(c/3)<<15 + uint32(c%3) - 1) }
		return &kernels.Pointwise{X: b.matrix(2, 99, halfway), Out: b.blank(b.operand, 2, 99)}
	})
	add("nan-is-dropped", func(b *builder) *kernels.Pointwise {
		b.exactZeros, b.nonFinite = true, true
		b.allLive(9)
		return &kernels.Pointwise{
			X: b.matrix(9, 40, b.oneOf(nan, infinity, 1)), Gate: b.matrix(9, 40, b.gates()),
			Dropout: b.dropout(0.5, 9), Out: b.blank(b.operand, 9, 40),
		}
	})
}

// gates draws values of which only the positive ones let anything through.
func (b *builder) gates() source { return b.oneOf(2, 0.5, 1e-30, 1, 0, negativeZero, -1, nan) }
