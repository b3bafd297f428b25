package nn

import (
	"fmt"
	"slices"

	"github.com/espalier/espalier/kernels"
)

// Concatenate returns the values side by side. One that has a row for each example is repeated at
// every position of the others.
func Concatenate(first Value, rest ...Value) Value {
	parts := append([]Value{first}, rest...)
	if standIn, failed := refused("concatenate", arguments(parts)...); failed {
		return standIn
	}
	r := commonRows("concatenate", "a concatenation", parts...)
	g, dtype, starts := r.graph, first.tensor.DType, []int{0}
	for i, part := range parts {
		parts[i], starts = broadcastTo(part, r, part.Width()).whole(), append(starts, starts[i]+part.Width())
		if part.tensor.DType != dtype {
			dtype = kernels.Float32
		}
	}
	y := r.value("concatenation", dtype, starts[len(parts)], slices.ContainsFunc(parts, isTrained))
	// If every part starts where a row could, each writes only its own columns.
	unit := kernels.NewTensor(dtype, 1, 1).Stride
	aligned := !slices.ContainsFunc(starts[:len(parts)], func(start int) bool { return start%unit != 0 })
	for i, part := range parts {
		if aligned {
			g.Record(&kernels.Window{Live: r.live, X: part.tensor, Out: y.tensor.ColRange(starts[i], part.Width())})
		} else {
			g.Record(&kernels.Window{Live: r.live, X: part.tensor, First: -starts[i], Accumulate: i > 0, Out: y.tensor})
		}
	}

	g.onBackward(y, func(grad kernels.Tensor) {
		for i, part := range parts {
			part.receiveWindow(kernels.Window{X: grad, First: starts[i]})
		}
	})
	return y
}

// Slice returns count columns of x, from the column first on.
func Slice(x Value, first, count int) Value {
	if standIn, failed := refused("slice", x); failed {
		return standIn
	}
	g := x.rows.graph
	if first < 0 || count < 1 || count > x.Width()-first {
		return g.refuse("slice", "the input is %v, which has no [%d, %d] from column %d on", x.tensor, x.rows.Rows, count, first)
	}
	y := x.rows.value("slice", x.tensor.DType, count, x.trained)
	g.Record(&kernels.Window{Live: x.rows.live, X: x.tensor, First: first, Out: y.tensor})
	g.onBackward(y, func(grad kernels.Tensor) { x.receiveWindow(kernels.Window{X: grad, First: -first}) })
	return y
}

// Gather picks from x along an axis. Along [Columns], index has an entry for each row of x, and the
// result is one column: the element that each names. Along [Positions], index is of any length, and
// the result has for each entry that row of the same example. Entries count from 0 and may repeat;
// the gradient is summed in a fixed order.
func Gather(x Value, axis Axis, index Tokens) Value {
	if standIn, failed := refusedAlong("gather", axis, x, index); failed {
		return standIn
	}
	if axis == Columns {
		return gatherColumns(x, index)
	}
	return gatherPositions(x.as(kernels.Float32), index)
}

// First returns the first row of each example.
func First(x Value) Value {
	if standIn, failed := refusedAlong("gather", Positions, x); failed {
		return standIn
	}
	return gatherPositions(x.as(kernels.Float32), x.rows.graph.exampleRows().filled(x.rows.name, 0))
}

func gatherColumns(x Value, index Tokens) Value {
	g, r := x.rows.graph, x.rows
	index.below(x.Width(), "the value that it gathers from")
	index = index.along("a gather", r)
	if index.rows.Rows != r.Rows {
		return g.refuse("gather", "the input is %s, but the index is int32[%d] along %q", x.shape(), index.rows.Rows, index.rows.name)
	}
	y := r.value("gathered", x.tensor.DType, 1, x.trained)
	g.Record(&kernels.Window{Live: r.live, X: x.tensor, Index: index.tensor, Out: y.tensor})

	g.onBackward(y, func(grad kernels.Tensor) {
		x.receiveWindow(kernels.Window{X: grad, Index: g.inputs.integers(r.Rows, func(_ []Example, data []int32) {
			for row, column := range index.staged() {
				data[row] = -column
			}
		})})
	})
	return y
}

func gatherPositions(x Value, index Tokens) Value {
	g, r := x.rows.graph, index.rows
	g.inputs.checks = append(g.inputs.checks, func(e Example) error {
		if lowest, highest := index.bounds(e); lowest < 0 || int(highest) >= x.rows.length(e) {
			return fmt.Errorf("its input %q gives positions from %d to %d, but %q has 0 to %d",
				r.name, lowest, highest, x.rows.name, x.rows.length(e)-1)
		}
		return nil
	})
	packed := Tokens{rows: r, tensor: g.inputs.integers(r.Rows, func(batch []Example, data []int32) {
		positions, row, start := index.staged(), 0, 0
		for _, e := range batch {
			for end := row + r.length(e); row < end; row++ {
				data[row] = int32(start) + positions[row]
			}
			start += x.rows.length(e)
		}
	})}
	y := r.value("gathered", kernels.Float32, x.Width(), x.trained)
	g.Record(&kernels.Gather{Live: r.live, Table: x.tensor, Index: packed.tensor, Scale: 1, Out: y.tensor})

	g.onBackward(y, func(grad kernels.Tensor) {
		part := g.zeros(x.tensor)
		g.Record(&kernels.GatherGrad{Live: r.live, DOut: grad, Index: packed.tensor, Order: packed.order(), Scale: 1, DTable: part})
		x.inherit(part)
	})
	return y
}

// receiveWindow records op, with n's gradient as what it adds to.
func (n *node) receiveWindow(op kernels.Window) {
	if n.trained {
		op.Live = n.rows.live
		op.Out, op.Accumulate = n.gradient()
		n.rows.graph.Record(&op)
	}
}
