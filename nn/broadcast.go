package nn

import "github.com/espalier/espalier/kernels"

// Parameter returns a vector parameter as a value that has it as the row of each example. Arithmetic
// then applies it at every position. Matrices enter a model through layers, which honour their masks.
func (g *Graph) Parameter(p *Parameter) Value {
	if standIn, failed := refused("parameter", g.standIn(), p); failed {
		return standIn
	}
	if p.IsMatrix() {
		return g.refuse("parameter", "%s has the shape %v, but only a vector can be a value: a matrix needs a layer", p.name, p.Shape())
	}
	r, state := g.exampleRows(), g.session.State(p)
	y := r.value(p.name, kernels.Float32, p.cols, !p.Frozen())
	y.compute(kernels.Elementwise{X: r.repeated(state.Values), Scale: 1})
	g.onBackward(y, func(grad kernels.Tensor) {
		g.Record(&kernels.Sum{Live: r.live, X: grad, Out: g.gradientOf(state)})
	})
	return y
}

// repeated is an input in which one row stands for all of r.
func (r *rows) repeated(row kernels.Tensor) kernels.Broadcast {
	return kernels.Broadcast{Values: row, Index: r.perRow(func(_ Example, data []int32) { clear(data) })}
}

// commonRows returns the rows of a result that takes a row from each value, or its example's only one.
// what names the result in the error for an example whose inputs differ in length.
func commonRows(op, what string, values ...Value) *rows {
	first := values[0]
	for _, v := range values[1:] {
		switch {
		case v.rows.name == perExample:
		case first.rows.name == perExample:
			first = v
		default:
			pairRows(op, what, first, v)
		}
	}
	return first.rows
}

// pairRows requires that a and b have a row each for every row of the other.
func pairRows(op, what string, a, b Value) {
	if a.rows.Rows != b.rows.Rows {
		a.rows.graph.failf(op, "%s and %s differ in shape: they must have the same rows", a.shape(), b.shape())
	}
	a.rows.match(what, b.rows)
}

// A broadcast is a value that stands for a larger one. Its gradient is the sum over its copies.
type broadcast struct {
	value Value
	rows  *rows
	width int
	input kernels.Broadcast
}

func broadcastTo(v Value, r *rows, width int) broadcast {
	s := broadcast{v, r, width, entire(v.tensor)}
	if v.rows.name == perExample && r != v.rows {
		s.input.Index = r.owners()
	}
	return s
}

// direct reports whether the value has the larger shape already.
func (s broadcast) direct() bool { return s.input.Index.IsZero() && s.value.Width() == s.width }

// whole returns the larger value.
func (s broadcast) whole() Value {
	if s.direct() {
		return s.value
	}
	y := s.rows.value("broadcast", s.value.tensor.DType, s.width, s.value.trained)
	y.compute(kernels.Elementwise{X: s.input, Scale: 1})
	s.rows.graph.onBackward(y, s.receive)
	return y
}

// receive adds part, which has the larger shape, to the value's gradient.
func (s broadcast) receive(part kernels.Tensor) {
	if s.direct() {
		s.value.receive(part)
		return
	}
	if !s.value.trained {
		return
	}
	op := kernels.Reduce{Lines: s.rows.lines(Columns), X: part}
	if !s.input.Index.IsZero() {
		if s.value.Width() != s.width {
			across := op
			across.Out = s.rows.temporary("gradient", kernels.Float32, 1)
			s.rows.graph.Record(&across)
			op.X = across.Out
		}
		op.Lines = s.rows.lines(Positions)
	}
	op.Out, op.Accumulate = s.value.gradient()
	s.rows.graph.Record(&op)
}

// inherit is receive for a part that nothing else needs afterwards.
func (s broadcast) inherit(part kernels.Tensor) {
	if s.direct() {
		s.value.inherit(part)
	} else {
		s.receive(part)
	}
}

// receiveTerm is receive for the result of op.
func (s broadcast) receiveTerm(op kernels.Elementwise) {
	if s.direct() {
		s.value.receiveTerm(op)
		return
	}
	part := s.rows.value("gradient", kernels.Float32, s.width, false)
	part.compute(op)
	s.receive(part.tensor)
}
