package nn

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/espalier/espalier/kernels"
)

var errStepInGroup = errors.New("a session with a group sums its gradients before each update: call Reduce and Update, not Step")

// Reduce is [Graph.Accumulate] for the last batch of an update. It also replaces all that has
// accumulated with its sum over the ranks of [Options.Group], a part at a time while the backward pass
// runs. Of a matrix in kept storage, only the kept gradients are sent. Without a group it is Accumulate.
//
// Every rank must call it once an update, with the same masks and on graphs that agree in
// [GraphOptions.WholeGradients]. A rank whose batch is empty or refused still takes its part in the
// sum, so no other waits for it; the refusal is returned afterwards.
func (g *Graph) Reduce(batch []Example, share float64) error {
	return g.reduceBatch(kernels.AllReduce, batch, share)
}

// ReduceScatter is [Graph.Reduce] for an update that follows at once, as most do. Each rank gets the sums only for the
// weights that it updates, which halves the traffic. Until [Session.Update] or [Session.DropGradients], no graph can
// run, no mask can change, and the gradient cannot be read.
func (g *Graph) ReduceScatter(batch []Example, share float64) error {
	return g.reduceBatch(kernels.ReduceScatter, batch, share)
}

func (g *Graph) reduceBatch(kind kernels.Collective, batch []Example, share float64) error {
	s := g.session
	if s.options.Group == nil {
		return g.Accumulate(batch, share)
	}
	if err := cmp.Or(s.sharding.requireWholeGradient(), s.settle()); err != nil {
		return err
	}
	if !g.learns || g.writesModel {
		return fmt.Errorf("%s cannot sum gradients: it must have a backward pass, and write no weights or masks", g.name)
	}
	if s.scaler != nil {
		r := &s.scaler.rerun
		r.summed, r.sum, r.finite = g, kind, false
	}
	return g.reduce(kind, func(launchLast func() error) error { return g.run(batch, share, launchLast) })
}

// reduce sums every bucket. feed may start the last part of a batch by launchLast, beside which the sums then run.
func (g *Graph) reduce(kind kernels.Collective, feed func(launchLast func() error) error) error {
	s := g.session
	var (
		summed   int
		groupErr error // the group's failure, after which no call is made
	)
	sumNext := func() {
		groupErr = s.options.Group.Start(kind, s.gradients.buffer, s.buckets[summed].ranges()...)
		summed++
	}
	err := feed(func() error {
		if g.pieces == nil {
			return g.launch()
		}
		s.lastRun = g
		for _, piece := range g.pieces {
			if piece != nil {
				if err := piece.Run(); err != nil {
					return err
				}
			}
			sumNext()
			if groupErr != nil {
				break
			}
		}
		return nil
	})
	for groupErr == nil && summed < len(s.buckets) {
		sumNext()
	}
	if groupErr == nil && s.scaler != nil {
		groupErr = s.options.Group.Start(kernels.AllReduce, s.gradients.buffer, kernels.Range{Offset: slotOf(s.scaler.overflow).offset, Count: 1})
	}
	if groupErr == nil {
		groupErr = s.options.Group.Join()
	}
	s.sharding.setScattered(kind == kernels.ReduceScatter)
	if groupErr != nil {
		return errors.Join(fmt.Errorf("summing gradients over the ranks: %w", groupErr), err)
	}
	return err
}

// DropGradients forgets the gradients that have accumulated, so that an update can be tried again.
// [Loss.Take] forgets their loss.
func (s *Session) DropGradients() error {
	if err := s.running(); err != nil {
		return err
	}
	if s.scaler != nil {
		s.scaler.rerun.reset()
	}
	s.launches = nil
	s.sharding.setScattered(false)
	return s.clear(s.gradients)
}
