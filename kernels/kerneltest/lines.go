package kerneltest

import (
	"fmt"

	"github.com/espalier/espalier/kernels"
)

// A linesCase has a sequence for each length, or else works along that many rows.
type linesCase struct {
	shape
	lengths []int
	narrow  bool // the input has the operand type
}

func init() {
	for i, c := range []linesCase{
		{shape: shape{1, 1}}, {shape: shape{17, 31}, narrow: true}, {shape: shape{9, 64}}, {shape: shape{3, 1031}},
		{shape: shape{cols: 1}, lengths: []int{1, 300, 7, 2}},
		{shape: shape{cols: 13}, lengths: []int{5, 1, 33, 16}, narrow: true},
		{shape: shape{cols: 67}, lengths: []int{9, 20, 1, 3}},
	} {
		for variant, flag := range []bool{false, true} {
			name, accumulate := fmt.Sprintf("%v,%d-sequences,%v", c.shape, len(c.lengths), flag), (i+variant)%2 == 0
			add(name, func(b *builder) *kernels.Reduce {
				l := c.lay(b)
				return &kernels.Reduce{Lines: l.Lines, Max: flag, X: l.x(b.spread(-3, 1)), Accumulate: accumulate, Out: l.own()}
			})
			add(name, func(b *builder) *kernels.MaxGrad {
				l, values := c.lay(b), source(b.normal)
				if flag {
					values = b.oneOf(-1, -2, -3, -infinity)
				}
				return &kernels.MaxGrad{Lines: l.Lines, X: l.x(values), DOut: l.own(), Accumulate: accumulate, DX: l.x(b.normal)}
			})
			add(name, func(b *builder) *kernels.Softmax {
				l := c.lay(b) // about a mean that would overflow a careless exp
				return &kernels.Softmax{Lines: l.Lines, Log: flag, X: l.x(b.spread(100, 3)), Y: l.x(b.normal)}
			})
			add(name, func(b *builder) *kernels.SoftmaxGrad {
				l := c.lay(b)
				return &kernels.SoftmaxGrad{
					Lines: l.Lines, Log: flag, Y: l.x(b.spread(-1, 0.5)), DY: l.x(b.normal), Accumulate: accumulate, DX: l.x(b.normal),
				}
			})
		}
	}
	for _, c := range []linesCase{{shape: shape{9, 35}}, {shape: shape{cols: 9}, lengths: []int{35, 20}}} {
		add(fmt.Sprintf("%v,nan-wins", c.shape), func(b *builder) *kernels.Reduce {
			b.nonFinite = true
			l := c.lay(b)
			x := l.x(func(r, c int) float32 {
				if (r+c)%41 == 0 {
					return nan
				}
				return b.normal(r, c)
			})
			return &kernels.Reduce{Lines: l.Lines, Max: true, X: x, Out: l.own()}
		})
	}
}

// laidLines places the tensors of a case.
type laidLines struct {
	kernels.Lines
	x   func(values source) kernels.Tensor // of the input's shape
	own func() kernels.Tensor              // with one number for each line
}

func (c linesCase) lay(b *builder) laidLines {
	dtype := b.float(c.narrow)
	if c.lengths == nil {
		return laidLines{
			kernels.Lines{Live: b.live(c.rows)},
			func(values source) kernels.Tensor { return b.batch(dtype, c.rows, c.cols, values) },
			func() kernels.Tensor { return b.batch(kernels.Float32, c.rows, 1, b.normal) },
		}
	}
	p := pack(c.lengths, b.wide, false)
	return laidLines{
		kernels.Lines{Live: b.live(len(c.lengths)), Spans: p.spans(b)},
		func(values source) kernels.Tensor { return p.place(b, dtype, c.cols, values) },
		func() kernels.Tensor { return b.batch(dtype, len(c.lengths), c.cols, b.normal) },
	}
}
