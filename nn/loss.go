package nn

import "github.com/espalier/espalier/kernels"

// NewLoss makes a graph's loss of a value of one column: its mean over the rows of the batch. Those
// are the tokens of a [LossTotal], whose NLL repeats its Loss. To weigh all examples alike whatever
// their lengths, reduce their [Positions] first.
func NewLoss(x Value) *Loss {
	if standIn, failed := refused("loss", x); failed {
		return &Loss{rows: standIn.rows}
	}
	g, r := x.rows.graph, x.rows
	switch {
	case g.loss != nil:
		g.failf("loss", "%s has a loss already", g.name)
	case x.Width() != 1:
		g.failf("loss", "the input is %v, but must be [%d, 1]: take its Sum or Mean over nn.Columns", x.tensor, r.Rows)
	}
	loss := &Loss{rows: r, sums: g.session.figures(kernels.Float32, 2)}
	g.loss = loss

	loss.ops = func(gradient bool) {
		twice := r.value("losses", kernels.Float32, 2, false)
		twice.compute(kernels.Elementwise{X: entire(x.tensor), Scale: 1})
		g.Record(&kernels.Sum{Live: r.live, X: twice.tensor, Out: loss.sums})
		if gradient {
			x.receiveTerm(kernels.Elementwise{X: r.repeated(loss.scaleInput()), Scale: 1})
		}
	}
	return loss
}

// scaleInput plans the scalar by which the gradient of each row's loss is multiplied.
func (l *Loss) scaleInput() kernels.Tensor {
	return add(&l.rows.graph.inputs, kernels.NewTensor(kernels.Float32, 1, 1), func(_ []Example, data []float32) {
		data[0] = l.scale
	})
}
