package nn

import "github.com/espalier/espalier/kernels"

// apply records one direction of a layer. Only the product with the state must wait for the step
// before; that with the input, and both weight gradients, are taken over all the tokens at once.
func (d lstmDirection) apply(order *timeOrder, x Value, start LSTMState) (Value, LSTMState) {
	g, tokens, width := x.rows.graph, x.rows, d.recurrent.Weight.cols
	operand, gates := x.tensor.DType, d.input.Apply(x)
	gates.checkRange()
	run := lstmRun{
		timeOrder: order, recurrent: d.recurrent.product(g), reverse: d.reverse, gates: gates,
		hidden: order.sorted(start.Hidden, operand, width), cell: order.sorted(start.Cell, kernels.Float32, width),
		hiddenBefore: tokens.incremental("earlier hidden states", operand, width),
		cellBefore:   tokens.incremental("earlier cell states", kernels.Float32, width),
		out:          Value{&node{rows: tokens, tensor: tokens.incremental("lstm output", operand, width), trained: true}},
	}
	run.forward()
	layer := g.layer
	g.backward = append(g.backward, func() {
		if run.out.hasGrad || run.hidden.hasGrad || run.cell.hasGrad {
			g.layer = layer
			run.backward()
		}
	})
	return run.out, LSTMState{order.unsorted(run.hidden), order.unsorted(run.cell)}
}

// An lstmRun is the tensors of one direction. hidden and cell are in the order of time steps and change
// in place, as their gradients do on the way back. A sequence that has ended is no longer live, so its
// state stays final.
type lstmRun struct {
	*timeOrder
	recurrent                product
	reverse                  bool
	gates, hidden, cell, out Value
	hiddenBefore, cellBefore kernels.Tensor
}

// step returns what both passes know of a position, and the most sequences that can reach it.
func (r lstmRun) step(position int) (step kernels.LSTMStep, sequences int) {
	live, sequences := r.at(position)
	first, offset := r.first, position
	if r.reverse {
		first, offset = r.last, -position
	}
	return kernels.LSTMStep{
		Live: live, First: first.ColRange(0, sequences), Offset: offset, Gates: r.gates.tensor, CellBefore: r.cellBefore,
	}, sequences
}

func (r lstmRun) forward() {
	g, sums := r.tokens.graph, r.examples.temporary("recurrent product", kernels.Float32, r.gates.Width())
	for position := range r.tokens.Longest {
		step, sequences := r.step(position)
		hidden, sums := r.hidden.tensor.RowRange(0, sequences), sums.RowRange(0, sequences)
		g.Record(&kernels.Matmul{
			Live: step.Live, X: hidden, W: r.recurrent.weight.Weights, Bias: r.recurrent.bias.Values, Y: sums,
		})
		g.Record(&kernels.LSTMCell{
			LSTMStep: step, Recurrent: sums, Hidden: hidden, Cell: r.cell.tensor.RowRange(0, sequences),
			HiddenBefore: r.hiddenBefore, Out: r.out.tensor,
		})
	}
}

func (r lstmRun) backward() {
	g := r.tokens.graph
	for _, state := range []Value{r.hidden, r.cell} {
		if !state.hasGrad {
			state.grad, state.hasGrad = g.zeros(state.tensor), true
		}
	}
	dSums := r.examples.incremental("gradient", r.gates.tensor.DType, r.gates.Width())
	for position := r.tokens.Longest - 1; position >= 0; position-- {
		step, sequences := r.step(position)
		dHidden, dSums := r.hidden.grad.RowRange(0, sequences), dSums.RowRange(0, sequences)
		g.Record(&kernels.LSTMCellGrad{
			LSTMStep: step, DOut: r.out.grad, DHidden: dHidden, DCell: r.cell.grad.RowRange(0, sequences), DRecurrent: dSums,
		})
		g.Record(&kernels.MatmulInputGrad{Live: step.Live, DY: dSums, W: r.recurrent.weight.Weights, DX: dHidden})
	}
	// The gradient has taken the place of the gates, and serves both products.
	r.gates.grad, r.gates.hasGrad = r.gates.tensor, true
	r.recurrent.weightGradient(r.tokens.live, r.gates.grad, r.hiddenBefore)
}

// incremental plans a tensor with these rows that is written a few at a time. Debug mode looks at them
// all after each op, so there it starts as zeros.
func (r *rows) incremental(name string, dtype kernels.DType, cols int) kernels.Tensor {
	if r.graph.session.options.Debug {
		return r.graph.zeros(kernels.NewTensor(dtype, r.Rows, cols))
	}
	return r.temporary(name, dtype, cols)
}
