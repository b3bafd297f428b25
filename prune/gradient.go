package prune

import (
	"math"

	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/nn"
)

// A gradientCheck tells whether the accumulated gradient is fit to decide a mask.
type gradientCheck struct {
	session *nn.Session
	graph   *nn.Graph
	norms   kernels.Tensor // a row for the kept weights, and for RigL one for all
}

func (p *Pruner) recordGradientCheck() (*gradientCheck, error) {
	kept, whole := &kernels.GradNorm{}, &kernels.GradNorm{}
	for _, parameter := range p.session.Parameters().All() {
		if parameter.Frozen() { // It has no gradient, and is never pruned.
			continue
		}
		state := p.session.State(parameter)
		if state.Grad.IsZero() {
			return nil, fault.Input("saliency and RigL need gradients, and a session without an optimizer has none")
		}
		kept.Parameters = append(kept.Parameters, state)
		if state.Storage() == kernels.Masked {
			state.Mask = kernels.Tensor{}
		}
		whole.Parameters = append(whole.Parameters, state)
	}
	ops := []*kernels.GradNorm{kept}
	if p.Regrows() {
		ops = append(ops, whole)
	}
	c := &gradientCheck{
		session: p.session,
		graph:   p.session.Graph(nn.GraphOptions{Name: "gradient check"}),
		norms:   p.session.Reserve(planLine, kernels.Float32, len(ops), 1),
	}
	for i, op := range ops {
		op.Norm = c.norms.RowRange(i, 1)
		c.graph.Record(op)
	}
	return c, nil
}

// problem says what is wrong with the gradient, if anything. With whole, that of pruned weights counts.
func (c *gradientCheck) problem(whole bool) (string, error) {
	if err := c.session.ResolveOverflow(); err != nil {
		return "", err
	}
	if err := c.graph.Run(nil); err != nil {
		return "", err
	}
	norms, err := read[float32](c.norms)
	if err != nil {
		return "", err
	}
	norm := float64(norms[0])
	if whole {
		norm = float64(norms[c.norms.Stride])
	}
	switch {
	case math.IsNaN(norm) || math.IsInf(norm, 0):
		return "the gradient is not finite", nil
	case norm == 0:
		return "the gradient is zero", nil
	case whole && norm == float64(norms[0]):
		return "the pruned weights have no gradient, which takes a graph with WholeGradients", nil
	}
	return "", nil
}
