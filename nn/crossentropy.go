package nn

import (
	"errors"

	"github.com/espalier/espalier/internal/element"
	"github.com/espalier/espalier/kernels"
)

// A Loss is what a graph minimises or measures. A graph has at most one.
type Loss struct {
	rows     *rows
	ops      func(gradient bool)
	recorded bool
	head     head           // of a cross-entropy
	sums     kernels.Tensor // the loss and the NLL, over the tokens since the last Take
	tokens   int64
	scale    float32 // of the gradient, for the batch that is running
}

// A LossTotal is a loss summed over tokens, in nats.
type LossTotal struct {
	Loss   float64 // with label smoothing
	NLL    float64 // without
	Tokens int64
}

// Mean returns the loss for one token.
func (t LossTotal) Mean() float64 { return t.Loss / float64(t.Tokens) }

// Add returns the total of t and other.
func (t LossTotal) Add(other LossTotal) LossTotal {
	return LossTotal{t.Loss + other.Loss, t.NLL + other.NLL, t.Tokens + other.Tokens}
}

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
		var teach func(student kernels.CrossEntropy)
		if gradient {
			teach = g.lesson(loss)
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
				teach(*op)
				back(live, logits)
			}
		})
		g.Record(&kernels.Sum{Live: r.live, X: losses, Out: loss.sums})
	}
	return loss
}

// inChunks records the product with x a range of rows at a time, and calls use on each result.
func (p product) inChunks(x Value, dtype kernels.DType, use func(live kernels.Live, logits kernels.Tensor)) {
	r, size := x.rows, p.graph.session.info.ChunkRows
	for first := 0; first < r.Rows; first += size {
		live := kernels.Live{Count: r.live.Count, Skip: first}
		use(live, p.chunk(x, dtype, live, min(size, r.Rows-first)))
	}
}

// chunk records the product with count rows of x, from those that live skips.
func (p product) chunk(x Value, dtype kernels.DType, live kernels.Live, count int) (logits kernels.Tensor) {
	logits = x.rows.chunk("logits", dtype, live.Skip, count, p.weight.Values.Rows)
	p.graph.Record(&kernels.Matmul{
		Live: live, X: x.tensor.RowRange(live.Skip, count), W: p.weight.Weights, Bias: p.bias.Values, Y: logits,
	})
	return logits
}

// backInChunks returns what records both gradients of the product with a range of x's rows. It must be
// called once for every range.
func (p product) backInChunks(x Value) func(live kernels.Live, dy kernels.Tensor) {
	whole := p.inputGradient(kernels.Tensor{}, x)
	return func(live kernels.Live, dy kernels.Tensor) {
		inRange := func(t kernels.Tensor) kernels.Tensor { return t.RowRange(live.Skip, dy.Rows) }
		p.weightGradient(live, dy, inRange(x.tensor))
		op := *whole
		op.Live, op.DY, op.Gate, op.DX = live, dy, inRange(whole.Gate), inRange(whole.DX)
		p.graph.Record(&op)
	}
}

// chunk plans a tensor for a range of these rows.
func (r *rows) chunk(name string, dtype kernels.DType, first, count, cols int) kernels.Tensor {
	t := r.graph.Temporary(name, dtype, count, cols)
	slotOf(t).rows, slotOf(t).skip = r, first
	return t
}

func (l *Loss) record(gradient bool) {
	l.recorded, l.rows.graph.layer = true, "loss"
	l.ops(gradient)
}

// begin prepares for a batch, which may run in several parts.
func (l *Loss) begin(batch []Example, share float64) {
	tokens := l.rows.total(batch)
	l.tokens += int64(tokens)
	l.scale = float32(share / float64(max(tokens, 1)))
}

// Take returns the total over the batches that have run since the last Take, and starts a new one.
func (l *Loss) Take() Later[LossTotal] {
	if err := l.rows.graph.session.running(); err != nil {
		return failed[LossTotal](err)
	}
	sums, tokens := make([]float32, 2), l.tokens
	l.tokens = 0
	wait := l.sums.Buffer.ReadLater(0, element.Bytes(sums))
	if err := l.sums.Buffer.Write(0, make([]byte, 8)); err != nil {
		return failed[LossTotal](errors.Join(err, wait()))
	}
	return Later[LossTotal]{wait, func() LossTotal { return LossTotal{float64(sums[0]), float64(sums[1]), tokens} }}
}
