package nn

import (
	"slices"

	"github.com/espalier/espalier/kernels"
)

// Backward records the gradient of loss with respect to every parameter that it depends on.
func (g *Graph) Backward(loss *Loss) {
	if loss != nil && loss.rows != nil {
		g.session.fail(loss.rows.graph.Err()) // it may have met no value of this session
	}
	switch {
	case g.Err() != nil:
		return
	case g.session.options.Optimizer == nil:
		g.session.fail(errNoOptimizer)
		return
	case loss == nil:
		g.failf("backward", "the loss is nil")
		return
	case loss != g.loss:
		g.failf("backward", "the loss belongs to another graph")
		return
	case loss.recorded:
		g.failf("backward", "the gradient of this loss has been recorded already")
		return
	}
	if g.teacher != nil && loss.head.x.node == nil {
		g.failf("distill", "the student's loss is not a cross-entropy")
	}
	g.differentiating = true
	loss.record(true)
	for _, record := range slices.Backward(g.backward) {
		record()
	}
	g.recordSampleGradients(loss)
	g.backward, g.layer, g.learns, g.differentiating = nil, "", true, false
}

// finish ends the recording of a graph.
func (g *Graph) finish() {
	if g.loss != nil && !g.loss.recorded {
		g.loss.record(false)
	}
	g.steps = slices.Concat(g.samples.steps, g.steps)
	for _, e := range g.edits {
		e.commit(g, e.block.Arrays())
	}
	g.planRangeChecks()
}

// onBackward notes how to pass on the gradient of result, should it get one.
func (g *Graph) onBackward(result Value, record func(grad kernels.Tensor)) {
	layer := g.layer
	g.backward = append(g.backward, func() {
		if result.hasGrad && result.trained && g.Err() == nil {
			g.layer = layer
			record(result.grad)
		}
	})
}

// gradient returns where the next part of n's gradient goes, and whether it must be added to earlier
// ones.
func (n *node) gradient() (grad kernels.Tensor, accumulate bool) {
	n.ungated = true
	return n.gatedGradient()
}

// gatedGradient is gradient for a part that is zero wherever n is not positive.
func (n *node) gatedGradient() (grad kernels.Tensor, accumulate bool) {
	if n.grad.IsZero() {
		n.grad = n.rows.temporary("gradient", n.tensor.DType, n.tensor.Cols)
	}
	accumulate, n.hasGrad = n.hasGrad, true
	return n.grad, accumulate
}

// receive adds part to n's gradient.
func (n *node) receive(part kernels.Tensor) {
	n.receiveTerm(kernels.Elementwise{X: entire(part), Scale: 1})
}

// inherit adds part to n's gradient. Nothing else may need part afterwards: where it is the first, it
// becomes the gradient, so a residual connection costs nothing on the way back.
func (n *node) inherit(part kernels.Tensor) {
	if n.trained && !n.hasGrad && !n.gradIsView && part.DType == n.tensor.DType {
		n.grad, n.hasGrad, n.ungated = part, true, true
		return
	}
	n.receive(part)
}

// overwritten returns where an op that cannot accumulate may write its part of n's gradient, and a
// function to call once that op has been recorded.
func (n *node) overwritten() (part kernels.Tensor, done func()) {
	if n.trained && !n.hasGrad {
		part, _ = n.gradient()
		return part, func() {}
	}
	part = n.rows.temporary("gradient", n.tensor.DType, n.tensor.Cols)
	return part, func() { n.receive(part) }
}

// Layer records body under a name, which memory tables and errors use. An outermost layer is also the
// unit that [GraphOptions.Recompute] computes again.
func (g *Graph) Layer(name string, body func() Value) Value {
	outer, first := g.layer, len(g.steps)
	g.layer = within(outer, name)
	result := body()
	g.layer = outer
	if result.node != nil {
		g.session.fail(result.rows.graph.Err())
	}
	if outer == "" && g.options.Recompute {
		steps := slices.Clone(g.steps[first:])
		g.backward = append(g.backward, func() { g.recompute(steps) })
	}
	return result
}

// within returns the full name of a layer inside outer, which may be none.
func within(outer, name string) string {
	if outer == "" {
		return name
	}
	return outer + "." + name
}

// recompute records steps again, into new slots that later ops then read. The old ones are thus free
// from their last use in the forward pass.
func (g *Graph) recompute(steps []step) {
	for _, step := range steps {
		if isRangeCheck(step.op) {
			continue
		}
		op := cloneOp(step.op)
		for _, o := range kernels.Operands(op) {
			old := slotOf(*o.Tensor)
			if o.Access&kernels.Writes == 0 || g.replaced[old] != nil {
				continue
			}
			if old.graph == nil {
				g.failf(op.Name(), "it writes lasting memory inside the layer %s, which is to be recomputed", step.layer)
			}
			again := *old
			again.pinned = false
			g.replaced[old] = &again
		}
		g.layer = step.layer
		g.Record(op)
	}
}
