package kerneltest

import (
	"fmt"

	"github.com/espalier/espalier/kernels"
)

func init() {
	for i, c := range windowCases {
		for _, largest := range []bool{i%2 == 0, i%2 != 0} {
			name := fmt.Sprint(c, ",max=", largest)
			// Maxima are often tied, and all lie below the zero that padding must not supply.
			forward := func(b *builder) (op *kernels.Pool2D, in, out laidImages) {
				op = &kernels.Pool2D{Window: c.Window2D, Max: largest}
				op.Geometry, in, out = c.lay(b)
				op.X = in.place(b, b.float(i%3 != 0), c.channels, b.oneOf(-1, -1.5, -2, -3, -5, -7))
				op.Y = b.blank(b.float(i%2 == 0), out.rows, c.channels)
				if largest {
					op.Chosen = b.blank(kernels.Int32, out.rows, c.channels)
				}
				return op, in, out
			}
			add(name, func(b *builder) *kernels.Pool2D {
				op, _, _ := forward(b)
				b.exact = largest
				if i == 1 {
					op.Chosen = kernels.Tensor{}
				}
				return op
			})
			add(name, func(b *builder) *kernels.Pool2DGrad {
				pool, in, out := forward(b)
				op := &kernels.Pool2DGrad{
					Geometry: pool.Geometry, Window: c.Window2D, Chosen: pool.Chosen, Accumulate: i%3 == 1,
					DY: out.place(b, pool.Y.DType, c.channels, b.normal), DX: in.place(b, pool.X.DType, c.channels, b.normal),
				}
				b.prepare(pool)
				return op
			})
		}
	}
	add("nan-wins", func(b *builder) *kernels.Pool2D {
		b.nonFinite = true
		c := windowCase{square(2, 2, 1), 19, []shape{{5, 4}, {2, 2}}}
		geometry, in, out := c.lay(b)
		return &kernels.Pool2D{
			Geometry: geometry, Window: c.Window2D, Max: true, X: in.place(b, kernels.Float32, c.channels, b.oneOf(nan, -infinity, -infinity, 1)),
			Y: b.blank(kernels.Float32, out.rows, c.channels), Chosen: b.blank(kernels.Int32, out.rows, c.channels),
		}
	})
}
