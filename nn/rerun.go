package nn

import (
	"cmp"
	"errors"
	"math"

	"github.com/espalier/espalier/internal/element"
	"github.com/espalier/espalier/kernels"
)

// mostRerunBytes bounds the host's memory in a loop that accumulates without end. Ranks have no bound, since all
// must repeat or none.
const mostRerunBytes = 64 << 20

// A rerun keeps the inputs of the backward passes since the last update, so that a gradient which has overflowed
// can be computed again where it cannot just be skipped.
type rerun struct {
	graphs []*Graph // of each launch
	inputs []byte   // the staging bytes of each, one after the other
	tokens map[*Loss]int64
	// summed is the graph whose Reduce has summed the gradients over the ranks, if any has.
	summed *Graph
	sum    kernels.Collective // by which it did
	// outdated is set once the launches would not give the gradient again, and finite once that has been found so.
	outdated, finite bool

	norm    []kernels.Op
	scratch kernels.Tensor // its own, so that outputs stay readable
	program kernels.Program
}

func (r *rerun) reset() {
	r.graphs, r.inputs, r.summed, r.outdated, r.finite = r.graphs[:0], r.inputs[:0], nil, false, false
	clear(r.tokens)
}

func (sc *scaler) planRerun(norm []kernels.Op) {
	s, r := sc.session, &sc.rerun
	r.norm, r.tokens = norm, map[*Loss]int64{}
	var need int64
	for _, op := range norm {
		need = max(need, s.scratchBytes(op))
	}
	if need > 0 {
		r.scratch = s.figures(kernels.Byte, int(need))
	}
}

func (sc *scaler) compileRerun() (err error) {
	if sc == nil {
		return nil
	}
	s, r := sc.session, &sc.rerun
	var scratch kernels.Tensor
	if at := slotOf(r.scratch); at != nil {
		scratch = at.region.bytes(at.offset, at.size)
	}
	r.program, err = s.closeLater(s.compileOps(s.bindAll(r.norm), scratch))
	return err
}

// noteLaunch keeps the inputs that g has been fed for some examples.
func (g *Graph) noteLaunch(examples []Example) {
	s := g.session
	if s.scaler == nil || !g.learns {
		return
	}
	r := &s.scaler.rerun
	r.finite, r.outdated = false, r.outdated || len(r.inputs) > mostRerunBytes && s.options.Group == nil
	if !r.outdated {
		r.graphs, r.inputs = append(r.graphs, g), append(r.inputs, g.inputs.staging...)
		r.tokens[g.loss] += g.loss.Tokens(examples)
	}
}

// outdateRerun follows a change to the weights, the masks or the gradients that no backward pass made.
func (sc *scaler) outdateRerun() {
	if sc != nil {
		sc.rerun.outdated = true
	}
}

// canRerun reports whether a backward pass has run, and any ranks have summed it.
func (sc *scaler) canRerun() bool {
	return sc != nil && (sc.rerun.summed != nil || sc.session.options.Group == nil && len(sc.rerun.graphs) > 0)
}

// ResolveOverflow makes sure that the accumulated gradient has not overflowed fp16, and if it has, runs its batches
// again with a lower loss scale or in bf16. At other precisions it does nothing.
//
// A session does this by itself before anything but an update reads the gradient, unless it has a group: there every
// rank must call it, after [Graph.Reduce].
func (s *Session) ResolveOverflow() error {
	if err := s.running(); err != nil || !s.scaler.canRerun() {
		return err
	}
	sc, f, r := s.scaler, s.fallback, &s.scaler.rerun
	for !r.finite && !r.outdated && !s.repacker.stale && !f.trainsInBF16(s.updater.count+1) {
		err := r.program.Run()
		norm, normErr := readFirst[float32](s.updater.norm)
		forward, forwardErr := readFirst[float32](sc.overflow)
		scale, scaleErr := readFirst[float32](sc.scale)
		err = cmp.Or(err, normErr, forwardErr, scaleErr)
		switch {
		case err != nil:
			return err
		case forward == 0 && math.Abs(float64(norm)) <= math.MaxFloat32:
			r.finite = true
			return nil
		case forward == 0 && scale > 1:
			// A quarter leaves some room for the next batch.
			err = cmp.Or(writeFirst(sc.scale, max(1, scale/4)), sc.counts.Buffer.Write(8, make([]byte, 8)))
		default:
			f.bf16From = s.updater.count + 1
		}
		if err = cmp.Or(err, f.useTrainingPrecision(), sc.rerunBatches(forward != 0)); err != nil {
			return err
		}
	}
	return nil
}

// resolveAlone is ResolveOverflow where no other rank takes part.
func (s *Session) resolveAlone() error {
	if s.options.Group != nil {
		return nil
	}
	return s.ResolveOverflow()
}

// rerunBatches computes the gradient anew. A loss that was wrong starts again from these batches, unless they have
// been taken; any other stays as it is.
func (sc *scaler) rerunBatches(wrongLosses bool) error {
	s, r, sums := sc.session, &sc.rerun, map[*Loss][]float32{}
	errs := []error{s.clear(s.gradients)}
	s.sharding.setScattered(false)
	for loss, tokens := range r.tokens {
		if wrongLosses && loss.tokens >= tokens {
			loss.tokens, errs = tokens, append(errs, writeFirst[float32](loss.sums, 0, 0))
		} else {
			sums[loss] = make([]float32, 2)
			errs = append(errs, loss.sums.Buffer.Read(0, element.Bytes(sums[loss])))
		}
	}
	inputs := r.inputs
	for _, g := range r.graphs {
		errs, inputs = append(errs, g.launchOn(inputs[:g.inputs.slot.size])), inputs[g.inputs.slot.size:]
	}
	if r.summed != nil {
		errs = append(errs, r.summed.reduce(r.sum, func(func() error) error { return nil }))
	}
	for loss, before := range sums {
		errs = append(errs, writeFirst(loss.sums, before...))
	}
	return errors.Join(errs...)
}
