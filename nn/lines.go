package nn

import "github.com/espalier/espalier/kernels"

// An Axis is the direction in which an op works. There is no default, and no op mixes examples.
type Axis struct{ name string }

// The axes.
var (
	// Columns works along each row. Reducing it leaves one column.
	Columns = Axis{"columns"}
	// Positions works down each column of each example. Reducing it leaves a row for each example.
	Positions = Axis{"positions"}
)

// refusedAlong is refused for an op that takes an axis.
func refusedAlong(op string, axis Axis, x Value, others ...argument) (standIn Value, failed bool) {
	if standIn, failed = refused(op, append([]argument{x}, others...)...); !failed && axis != Columns && axis != Positions {
		return x.rows.graph.refuse(op, "the axis for %v must be nn.Columns or nn.Positions", x.tensor), true
	}
	return standIn, failed
}

func (r *rows) lines(axis Axis) kernels.Lines {
	if axis == Columns {
		return kernels.Lines{Live: r.live}
	}
	return kernels.Lines{Live: r.graph.inputs.liveExamples(), Spans: r.sequences()}
}

// Sum adds up x along an axis.
func Sum(x Value, axis Axis) Value { return reduce("sum", x, axis, false) }

// Mean averages x along an axis. Each example's positions are averaged over its own length.
func Mean(x Value, axis Axis) Value {
	sum := reduce("mean", x, axis, false)
	if axis == Columns || sum.rows.graph.Err() != nil {
		return Scale(sum, 1/float64(x.Width()))
	}
	return Divide(sum, x.rows.lengths())
}

// Max returns the largest element of x along an axis. Equal ones share its gradient evenly.
func Max(x Value, axis Axis) Value { return reduce("max", x, axis, true) }

func reduce(op string, x Value, axis Axis, largest bool) Value {
	if standIn, failed := refusedAlong(op, axis, x); failed {
		return standIn
	}
	g, lines, r, width := x.rows.graph, x.rows.lines(axis), x.rows, 1
	if axis == Positions {
		r, width = g.exampleRows(), x.Width()
	}
	if largest {
		x.checkRange()
	}
	y := r.value(op, kernels.Float32, width, x.trained)
	g.Record(&kernels.Reduce{Lines: lines, Max: largest, X: x.tensor, Out: y.tensor})

	g.onBackward(y, func(grad kernels.Tensor) {
		if largest {
			back := &kernels.MaxGrad{Lines: lines, X: x.tensor, DOut: grad}
			back.DX, back.Accumulate = x.gradient()
			g.Record(back)
		} else {
			x.receiveTerm(kernels.Elementwise{X: broadcastTo(Value{&node{rows: r, tensor: grad}}, x.rows, x.Width()).input, Scale: 1})
		}
	})
	return y
}

// Softmax returns eˣ/Σeˣ, where the sum runs along an axis.
func Softmax(x Value, axis Axis) Value { return softmax("softmax", x, axis, false) }

// LogSoftmax returns the logarithm of [Softmax], which stays finite where that would round to zero.
func LogSoftmax(x Value, axis Axis) Value { return softmax("log softmax", x, axis, true) }

func softmax(op string, x Value, axis Axis, log bool) Value {
	if standIn, failed := refusedAlong(op, axis, x); failed {
		return standIn
	}
	g, lines, y := x.rows.graph, x.rows.lines(axis), x.rows.value(op, kernels.Float32, x.Width(), x.trained)
	g.Record(&kernels.Softmax{Lines: lines, Log: log, X: x.tensor, Y: y.tensor})

	g.onBackward(y, func(grad kernels.Tensor) {
		back := &kernels.SoftmaxGrad{Lines: lines, Log: log, Y: y.tensor, DY: grad}
		back.DX, back.Accumulate = x.gradient()
		g.Record(back)
	})
	return y
}
