package nn

import "github.com/espalier/espalier/kernels"

// pointwise records op on x, with its gradient.
func pointwise(name string, x Value, dtype kernels.DType, op kernels.Pointwise) Value {
	g, y := x.rows.graph, x.rows.value(name, dtype, x.Width(), x.trained)
	g.Record(&kernels.Pointwise{Live: x.rows.live, X: x.tensor, Gate: op.Gate, Dropout: op.Dropout, Out: y.tensor})
	g.onBackward(y, func(grad kernels.Tensor) {
		op.X = grad
		x.receive(op)
	})
	return y
}

// as returns v with the given type.
func (v Value) as(dtype kernels.DType) Value {
	if v.tensor.DType == dtype {
		return v
	}
	return pointwise("converted", v, dtype, kernels.Pointwise{})
}

// ReLU returns max(x, 0). After a linear layer, [Linear.ApplyReLU] does the same for nothing.
func ReLU(x Value) Value {
	if standIn, failed := refused("relu", x); failed {
		return standIn
	}
	return pointwise("relu", x, x.tensor.DType, kernels.Pointwise{Gate: x.tensor})
}

// Dropout zeroes a random share of x and scales up the rest, in a graph for training. Elsewhere it
// returns x.
func Dropout(x Value, rate float64) Value {
	if standIn, failed := refused("dropout", x); failed {
		return standIn
	}
	dropout := x.rows.dropout(rate)
	if dropout.Rate == 0 {
		return x
	}
	return pointwise("dropout", x, x.tensor.DType, kernels.Pointwise{Dropout: dropout})
}
