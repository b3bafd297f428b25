package nn

import (
	"cmp"
	"slices"

	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/nn/internal/store"
)

// A band of whole gradients has this share of the weights, unless one matrix has more.
const bandShare = 16

// A Rewiring changes masks by the gradients of all weights, pruned ones too.
//
// A matrix in masked storage has those from a graph with [GraphOptions.WholeGradients]. One in kept storage has no room
// for them, so the batches since the last update are run again for one band of matrices at a time. Only that band's
// whole gradients are formed, and no mask changes until all have been seen.
type Rewiring struct {
	session *Session
	whole   *region // of one band
	bands   []*band
	sinks   []*slot // one for each output of an op
	last    *Graph  // decides the masks in masked storage, and changes all
}

type band struct {
	gradients map[*store.Block]kernels.Tensor
	passes    map[*Graph]*Graph // for each graph that learns, the part of it that leads to those gradients
	decide    *Graph
}

// A launch is a run of a graph that learns, on the inputs that it was fed.
type launch struct {
	graph  *Graph
	inputs []byte
}

// Rewiring plans one for some matrices. For each, record adds the ops that edit its mask, given its gradient in the
// same shape. That may be multiplied by a loss scale. A weight that comes back has its gradient for the next update.
func (s *Session) Rewiring(name string, matrices []*Parameter, record func(g *Graph, index int, mask, gradient kernels.Tensor)) *Rewiring {
	r := &Rewiring{session: s, whole: s.region("gradients for " + name), last: s.Graph(GraphOptions{Name: name})}
	members := map[*store.Block][]int{}
	var blocks []*store.Block
	var total int64
	for i, p := range matrices {
		switch state := s.State(p); {
		case state.Grad.IsZero():
			s.fail(errNoOptimizer)
		case state.Storage() != kernels.Kept:
			record(r.last, i, r.last.EditMask(p), state.Grad)
		default:
			b := s.parts[p].Block
			members[b] = append(members[b], i)
			if len(members[b]) == 1 {
				blocks, total = append(blocks, b), total+wholeGradient(b).Bytes()
			}
		}
	}
	room := total / bandShare
	for _, b := range blocks {
		room = max(room, wholeGradient(b).Bytes())
	}
	used := room
	for _, b := range blocks {
		gradient := wholeGradient(b)
		if used+gradient.Bytes() > room {
			r.bands, used = append(r.bands, &band{gradients: map[*store.Block]kernels.Tensor{}, decide: s.Graph(GraphOptions{Name: name})}), 0
		}
		gradient = gradient.At(&slot{name: "whole gradient", region: r.whole, offset: used, size: gradient.Bytes()}, 0)
		used += align(gradient.Bytes())
		r.whole.size = max(r.whole.size, used)

		part, next := r.bands[len(r.bands)-1], edit{b, s.Reserve("masks for "+name, kernels.Bit, b.Mask.Rows, b.Mask.Cols)}
		part.gradients[b] = gradient
		part.decide.record(&kernels.Copy{X: b.Mask, Out: next.mask})
		for _, i := range members[b] {
			h := s.parts[matrices[i]]
			record(part.decide, i, h.Of(next.mask), h.Of(gradient))
		}
		// Later bands do not read this gradient, so it can move to its new places now.
		part.decide.record(&kernels.Fill{Out: bytesOf(b.Grad)})
		part.decide.record(&kernels.Convert{From: kernels.Weights{Values: gradient}, To: next.layout(part.decide).With(b.Grad)})
		next.commit(r.last, slices.DeleteFunc(b.Arrays(), func(array kernels.Tensor) bool { return array == b.Grad }))
	}
	if len(r.bands) > 0 {
		s.rewirings = append(s.rewirings, r)
	}
	return r
}

func wholeGradient(b *store.Block) kernels.Tensor {
	return kernels.NewTensor(kernels.Float32, b.Mask.Rows, b.Mask.Cols)
}

// planPasses follows the recording of every graph that learns.
func (r *Rewiring) planPasses() {
	s := r.session
	for _, b := range r.bands {
		b.passes = map[*Graph]*Graph{}
		for _, g := range s.graphs {
			if g.learns {
				b.passes[g] = r.pass(g, b)
			}
		}
	}
	for _, sink := range r.sinks {
		sink.offset, s.small.size = s.small.size, s.small.size+align(sink.size)
	}
}

// pass derives a band's pass from a graph, whose places in the arena it shares. Whatever else its ops would write to
// lasting memory goes to the sinks.
func (r *Rewiring) pass(g *Graph, b *band) *Graph {
	s := r.session
	pass, written := &Graph{session: s, name: g.name, inputs: inputs{slot: g.inputs.slot}, source: g}, map[*slot]bool{}
	for _, original := range g.steps {
		op := cloneOp(original.op)
		switch op := op.(type) {
		case *kernels.MatmulWeightGrad:
			if whole, inBand := b.gradients[s.owners[slotOf(op.DW)]]; inBand {
				op.DW, op.DBias, op.Whole = whole, kernels.Tensor{}, true
			}
		case *kernels.GatherGrad:
			if whole, inBand := b.gradients[s.owners[slotOf(op.DTable)]]; inBand {
				op.DTable = whole.RowRange(int(op.Mask.Offset/op.Mask.StrideBytes()), op.Mask.Rows)
				op.Mask, op.Starts = kernels.Tensor{}, kernels.Tensor{}
			}
		}
		pass.steps = append(pass.steps, step{op, kernels.Operands(op), original.layer})
		for _, o := range original.operands {
			written[slotOf(*o.Tensor)] = written[slotOf(*o.Tensor)] || o.Access&kernels.Writes != 0
		}
	}
	pass.dropDeadSteps(func(at *slot) bool { return at.region == r.whole })
	for _, step := range pass.steps {
		g.scratch = max(g.scratch, align(s.scratchBytes(step.op)))
		sunk := 0
		for _, o := range step.operands {
			switch at := slotOf(*o.Tensor); {
			case at.graph != nil || at.region == r.whole:
			case o.Access&kernels.Writes != 0:
				if sunk == len(r.sinks) {
					r.sinks = append(r.sinks, &slot{name: "unwanted gradients", region: s.small})
				}
				o.Tensor.Buffer, r.sinks[sunk].size = r.sinks[sunk], max(r.sinks[sunk].size, at.size)
				sunk++
			case written[at]:
				s.fail(fault.Input("%s reads the %s that it changes, so it cannot be run again for regrowth: use masked storage", g.name, at.name))
			}
		}
	}
	s.passes = append(s.passes, pass)
	return pass
}

// Run changes the masks. It belongs between the backward pass and the update; with a group, on every rank, after [Graph.Reduce].
func (r *Rewiring) Run() error {
	s := r.session
	if err := cmp.Or(s.sharding.requireWholeGradient(), s.settle(), s.fallback.useTrainingPrecision()); err != nil {
		return err
	}
	for _, b := range r.bands {
		err := s.clear(r.whole)
		for _, l := range s.launches {
			if pass := b.passes[l.graph]; len(pass.steps) > 0 && err == nil {
				err = pass.launchOn(l.inputs)
			}
		}
		if s.options.Group != nil && err == nil {
			err = s.communicate(kernels.AllReduce, r.whole, kernels.Range{Count: r.whole.size / 4})
		}
		if err = cmp.Or(err, b.decide.Run(nil)); err != nil {
			return err
		}
	}
	return r.last.Run(nil)
}
