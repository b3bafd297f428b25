package nn

import "github.com/espalier/espalier/kernels"

// Add returns a + b.
//
// Here and in [Subtract], [Multiply] and [Divide], a value of one column stands for every column of the
// other, and a value with a row for each example stands for every position of that example. The result
// is float32.
func Add(a, b Value) Value {
	y, x1, x2, failed := combine("add", "sum", a, b)
	if failed {
		return y
	}
	y.compute(kernels.Elementwise{X: x1.input, Add: x2.input, Scale: 1})
	y.rows.graph.onBackward(y, func(grad kernels.Tensor) {
		x2.receive(grad)
		x1.inherit(grad)
	})
	return y
}

// Subtract returns a − b, with the broadcasting of [Add].
func Subtract(a, b Value) Value {
	y, x1, x2, failed := combine("subtract", "difference", a, b)
	if failed {
		return y
	}
	y.compute(kernels.Elementwise{Add: x1.input, X: x2.input, Scale: -1})
	y.rows.graph.onBackward(y, func(grad kernels.Tensor) {
		x2.receiveTerm(kernels.Elementwise{X: entire(grad), Scale: -1})
		x1.inherit(grad)
	})
	return y
}

// Multiply returns the product of each pair of elements, with the broadcasting of [Add].
func Multiply(a, b Value) Value {
	y, x1, x2, failed := combine("multiply", "product", a, b)
	if failed {
		return y
	}
	y.compute(kernels.Elementwise{X: x1.input, Factor: x2.input, Scale: 1})
	y.rows.graph.onBackward(y, func(grad kernels.Tensor) {
		x1.receiveTerm(kernels.Elementwise{X: entire(grad), Factor: x2.input, Scale: 1})
		x2.receiveTerm(kernels.Elementwise{X: entire(grad), Factor: x1.input, Scale: 1})
	})
	return y
}

// Divide returns a / b, with the broadcasting of [Add].
func Divide(a, b Value) Value {
	y, x1, x2, failed := combine("divide", "quotient", a, b)
	if failed {
		return y
	}
	b.checkRange()
	over := func(numerator kernels.Broadcast) kernels.Elementwise {
		return kernels.Elementwise{Factor: numerator, Function: kernels.FunctionReciprocal, X: x2.input, Scale: 1}
	}
	y.compute(over(x1.input))
	y.rows.graph.onBackward(y, func(grad kernels.Tensor) {
		// Taking −y/b for −a/b² keeps a small divisor from overflowing.
		part := y.rows.value("gradient", kernels.Float32, y.Width(), false)
		part.compute(over(entire(grad)))
		x2.receiveTerm(kernels.Elementwise{X: entire(part.tensor), Factor: entire(y.tensor), Scale: -1})
		x1.inherit(part.tensor)
	})
	return y
}

// Scale returns factor·x.
func Scale(x Value, factor float64) Value { return affine("scale", x, float32(factor), 0) }

// Offset returns x + term.
func Offset(x Value, term float64) Value { return affine("offset", x, 1, float32(term)) }

func affine(op string, x Value, scale, shift float32) Value {
	if standIn, failed := refused(op, x); failed {
		return standIn
	}
	y := x.rows.value(op, kernels.Float32, x.Width(), x.trained)
	y.compute(kernels.Elementwise{X: entire(x.tensor), Scale: scale, Shift: shift})
	x.rows.graph.onBackward(y, func(grad kernels.Tensor) {
		x.receiveTerm(kernels.Elementwise{X: entire(grad), Scale: scale})
	})
	return y
}

// StopGradient returns x as a constant: no gradient passes back through the result. It costs nothing.
func StopGradient(x Value) Value {
	if standIn, failed := refused("stop gradient", x); failed {
		return standIn
	}
	return Value{&node{rows: x.rows, tensor: x.tensor}}
}

// combine plans the result of arithmetic on a and b, and broadcasts both to its shape.
func combine(op, name string, a, b Value) (y Value, first, second broadcast, failed bool) {
	if standIn, failed := refused(op, a, b); failed {
		return standIn, first, second, true
	}
	r, width := commonRows(op, "a "+name, a, b), max(a.Width(), b.Width())
	if a.Width() != b.Width() && min(a.Width(), b.Width()) != 1 {
		r.graph.failf(op, "%v and %v differ in shape: their widths must be equal, or one of them 1", a.tensor, b.tensor)
	}
	if r.graph.Err() != nil {
		return r.graph.standIn(), first, second, true
	}
	return r.value(name, kernels.Float32, width, a.trained || b.trained), broadcastTo(a, r, width), broadcastTo(b, r, width), false
}
