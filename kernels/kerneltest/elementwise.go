package kerneltest

import (
	"fmt"
	"math"

	"github.com/espalier/espalier/kernels"
)

func init() {
	for function := range kernels.FunctionGELU + 1 {
		for _, slope := range []bool{false, true} {
			name, s := fmt.Sprintf("function=%d,slope=%v", function, slope), awkwardShapes[function%8+1]
			add(name, func(b *builder) *kernels.Elementwise {
				op := &kernels.Elementwise{Live: b.live(s.rows), Function: function, Slope: slope, Scale: 1}
				op.X.Values = b.batch(b.float(function%2 == 0), s.rows, s.cols, b.argumentsOf(function))
				op.Out = b.blank(b.float(function%3 == 1), s.rows, s.cols)
				return op
			})
			// Each has a round to itself, so that large results do not hide errors in small ones.
			add(name+",extremes", func(b *builder) *kernels.Elementwise {
				b.nonFinite = true
				extremes := []float32{0, 1e-12, -1e-6, 0.24, -0.26, 1, -30, 88.5, 89, -200, 200, 1e12, -1e12}
				op := &kernels.Elementwise{Function: function, Slope: slope, Scale: 1}
				op.X.Values = b.matrix(1, 1, b.oneOf(pick(b, extremes...)))
				op.Out = b.blank(kernels.Float32, 1, 1)
				return op
			})
		}
	}
	// The digits of a case's number in base 5 choose the form of each input.
	for i, s := range awkwardShapes {
		for _, forms := range []int{i * 14, i*14 + 8} {
			add(fmt.Sprintf("%v,forms=%d", s, forms), func(b *builder) *kernels.Elementwise {
				return &kernels.Elementwise{
					Live: b.live(s.rows), X: b.broadcast(s, forms%4), Factor: b.broadcast(s, forms/5%5),
					Add: b.broadcast(s, forms/25), Scale: -1.5, Shift: float32(i % 2),
					Out: b.blank(b.float(i%4 == 1), s.rows, s.cols),
				}
			})
		}
	}
	add("in-place", func(b *builder) *kernels.Elementwise {
		live, sum := b.live(33), b.broadcast(shape{33, 65}, 0)
		return &kernels.Elementwise{Live: live, X: sum, Factor: sum, Add: sum, Scale: 1, Out: sum.Values}
	})
}

// argumentsOf draws numbers at which a function and its slope are finite.
func (b *builder) argumentsOf(function kernels.Function) source {
	switch function {
	case kernels.FunctionSqrt, kernels.FunctionLog, kernels.FunctionReciprocal:
		return func(r, c int) float32 { return float32(math.Exp(float64(b.normal(r, c)))) }
	default:
		return b.spread(0, 2)
	}
}

// broadcast places an input for an output of shape s. The forms are: whole, a column, indexed rows,
// an indexed column, and left out.
func (b *builder) broadcast(s shape, form int) kernels.Broadcast {
	const indexedRows = 3
	if form%2 == 1 {
		s.cols = 1
	}
	dtype := b.float(b.placed%3 == 0)
	switch form / 2 {
	case 0:
		return kernels.Broadcast{Values: b.batch(dtype, s.rows, s.cols, b.normal)}
	case 1:
		values := b.write(b.blank(dtype, indexedRows, s.cols), kernels.Tensor{}, b.normal)
		return kernels.Broadcast{Values: values, Index: b.perRow(s.rows, b.below(indexedRows))}
	}
	return kernels.Broadcast{}
}
