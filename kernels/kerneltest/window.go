package kerneltest

import (
	"fmt"

	"github.com/espalier/espalier/kernels"
)

func init() {
	for i, c := range []struct {
		rows, from, first, to int
		indexed               bool
	}{
		{1, 1, 0, 1, false}, {7, 131, 3, 45, false}, {33, 45, -3, 131, false}, {130, 64, 32, 32, false},
		{17, 13, -70, 83, false}, {5, 40, 30, 19, false}, {65, 37, 0, 1, true}, {65, 1, 0, 37, true}, {9, 20, -2, 33, true},
	} {
		for _, accumulate := range []bool{false, true} {
			name := fmt.Sprintf("%dx%d,from=%d,of=%d,accumulate=%v", c.rows, c.to, c.first, c.from, accumulate)
			add(name, func(b *builder) *kernels.Window {
				b.exact = !accumulate
				op := &kernels.Window{Live: b.live(c.rows), First: c.first, Accumulate: accumulate}
				op.X, op.Out = b.batch(b.float(i%2 == 0), c.rows, c.from, b.normal), b.blank(b.float(i%3 == 0), c.rows, c.to)
				if accumulate {
					b.write(op.Out.RowRange(0, b.liveRows), kernels.Tensor{}, b.normal)
				}
				if c.indexed { // from wholly before X to wholly after it
					op.Index = b.perRow(c.rows, func(r int) int { return b.below(c.from+c.to+9)(r) - c.to - 4 })
				}
				return op
			})
		}
	}
}
