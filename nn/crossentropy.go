package nn

import "github.com/espalier/espalier/kernels"

// CrossEntropy returns the label-smoothed loss of the logits that l makes of x. They are formed a few
// hundred rows at a time, together with their gradient, and never held all at once. Where x has a row for
// each example, each has one label.
func (l Linear) CrossEntropy(x Value, labels Tokens, smoothing float64) *Loss {
	if standIn, failed := l.refusedAsHead("crossentropy", x, labels); failed {
		return &Loss{rows: standIn.rows}
	}
	x = x.operand()
	g, r := x.rows.graph, x.rows
	p := l.product(g)
	labels = labels.along("the loss", r)
	labels.below(l.Weight.rows, l.Weight.name)
	switch {
	case g.loss != nil:
		g.failf("crossentropy", "%s has a loss already", g.name)
	case labels.rows.Rows != r.Rows:
		g.failf("crossentropy", "the input is %v, but there is room for %d labels", x.tensor, labels.rows.Rows)
	case !(smoothing >= 0 && smoothing < 1):
		g.failf("crossentropy", "label smoothing is %v, but must be at least 0 and below 1", smoothing)
	}
	loss := &Loss{rows: r, head: head{p, x}, sums: g.session.figures(kernels.Float32, 2)}
	g.loss = loss

	// The ops wait until it is known whether the gradient is wanted.
	loss.ops = func(gradient bool) {
		losses := r.temporary("losses", kernels.Float32, 2)
		var scale kernels.Tensor
		var back func(live kernels.Live, dy kernels.Tensor)
		var addTeacherGradient func(student kernels.CrossEntropy)
		if gradient {
			addTeacherGradient = g.distillationGradient(loss)
			scale = loss.scaleInput()
			back = p.backInChunks(x)
		}
		p.inChunks(x, x.tensor.DType, func(live kernels.Live, logits kernels.Tensor) {
			first, count := live.Skip, logits.Rows
			op := &kernels.CrossEntropy{
				Live: live, Logits: logits, Labels: labels.tensor.ColRange(first, count), Smoothing: float32(smoothing),
				Scale: scale, Losses: losses.RowRange(first, count),
			}
			g.Record(op)
			if gradient {
				addTeacherGradient(*op)
				back(live, logits)
			}
		})
		g.Record(&kernels.Sum{Live: r.live, X: losses, Out: loss.sums})
	}
	return loss
}
