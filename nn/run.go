package nn

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/espalier/espalier/internal/fault"
)

// Run replays the graph on a batch, in as many micro-batches as its capacity makes necessary. After
// [Graph.Backward], that adds the gradient of the batch's mean loss to the parameters' gradients.
// A graph without inputs takes nil. Run may return before the device has finished.
//
// A batch with a bad example is refused whole, and changes nothing.
func (g *Graph) Run(batch []Example) error { return g.Accumulate(batch, 1) }

// Accumulate is Run for one of several batches that make an update: its gradient is multiplied by
// share. For a mean over all their tokens, share is this batch's part of them.
func (g *Graph) Accumulate(batch []Example, share float64) error {
	return g.run(batch, share, g.launch)
}

// Step is Run and then [Session.Update]. Where the batch needs no splitting, that is one launch.
// A session with a group refuses it.
func (g *Graph) Step(batch []Example, rate float64) (Later[float64], error) {
	s := g.session
	if err := s.updater.check(rate); err != nil {
		return s.updater.result(err)
	}
	if s.options.Group != nil {
		return s.updater.result(errStepInGroup)
	}
	if g.withUpdate != nil && len(batch) > 0 && !s.scaler.findsFirstScale() {
		if err := s.updater.prepare(); err != nil {
			return s.updater.result(err)
		}
		return s.updater.result(g.run(batch, 1, func() error { return s.updater.launch(g.withUpdate, rate) }))
	}
	if err := g.Run(batch); err != nil {
		return s.updater.result(err)
	}
	return s.Update(rate)
}

// run feeds the batch a part at a time. The last part is started by launchLast.
func (g *Graph) run(batch []Example, share float64, launchLast func() error) error {
	s, in := g.session, &g.inputs
	if err := cmp.Or(s.sharding.requireWholeGradient(), s.settle()); err != nil {
		return err
	}
	if g.teacher != nil && !s.teacherLoaded {
		return errTeacherNotLoaded
	}
	if err := g.prepareFP16(); err != nil {
		return err
	}
	if len(in.rows) == 0 {
		s.repacker.stale = g.writesModel
		return g.launch()
	}
	for at, example := range batch {
		for _, check := range in.checks {
			if err := check(example); err != nil {
				return fault.Input("example %d of the batch (ID %d): %w", at, example.ID, err)
			}
		}
	}
	s.repacker.stale = g.writesModel
	if g.loss != nil {
		g.loss.begin(batch, share)
	}
	if in.staging == nil {
		in.staging = make([]byte, in.slot.size)
	}
	for g.microBatches = 0; len(batch) > 0; g.microBatches++ {
		count := g.fitting(batch)
		for _, feed := range in.feeders {
			feed(batch[:count])
		}
		if err := in.slot.Write(0, in.staging); err != nil {
			return err
		}
		g.noteLaunch(batch[:count])
		if g.learns && len(s.rewirings) > 0 {
			s.launches = append(s.launches, launch{g, slices.Clone(in.staging)})
		}
		start := g.launch
		batch = batch[count:]
		if len(batch) == 0 {
			start = launchLast
		}
		if err := start(); err != nil {
			return fmt.Errorf("running %s: %w", g.name, err)
		}
	}
	return nil
}

// prepareFP16 does what loss scaling and the fallback to bf16 need before a run.
func (g *Graph) prepareFP16() error {
	s := g.session
	if g.learns {
		return s.fallback.useTrainingPrecision()
	}
	if !g.usesGradients {
		return nil
	}
	defer s.scaler.outdateRerun()
	return s.resolveAlone()
}

// fitting returns how many examples, from the first on, the graph holds at once. One always fits.
func (g *Graph) fitting(batch []Example) int {
	count := min(len(batch), g.options.Capacity.Examples)
	for _, r := range g.inputs.rows {
		used := 0
		for at, example := range batch[:count] {
			used += r.length(example)
			if used > r.Rows {
				count = at
				break
			}
		}
	}
	return count
}

// A Later is a result that the device may still be working on. Waiting for it only after the next
// step has been started keeps a GPU busy.
type Later[T any] struct {
	wait  func() error
	value func() T
}

// Wait returns the result.
func (l Later[T]) Wait() (T, error) {
	if err := l.wait(); err != nil {
		var none T
		return none, err
	}
	return l.value(), nil
}

func failed[T any](err error) Later[T] { return Later[T]{wait: func() error { return err }} }
