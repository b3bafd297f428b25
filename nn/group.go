package nn

import (
	"errors"
	"fmt"
	"slices"

	"github.com/espalier/espalier/kernels"
)

// bucketCount is about how many parts the gradient is summed in. More hide more of the sum behind the
// backward pass, and each costs a launch.
const bucketCount = 8

var errStepInGroup = errors.New("a session with a group sums its gradients before each update: call Reduce and Update, not Step")

// A bucket is stacks whose gradients lie side by side, in falling order, and are summed together.
type bucket struct {
	stacks []*stack
}

// trainedStacks lists the stacks that have gradients, in the order of the gradient block. The vectors
// come first, so that one sum serves them all.
func (s *Session) trainedStacks() []*stack {
	var vectors, matrices []*stack
	for _, st := range s.parameters.stacks {
		switch {
		case st.frozen || s.options.Optimizer == nil:
		case st.matrix:
			matrices = append(matrices, st)
		default:
			vectors = append(vectors, st)
		}
	}
	return append(vectors, matrices...)
}

// planBuckets deals out the gradient block from its end, where the backward pass mostly begins. It goes
// by the parameters alone, so ranks agree on it however their graphs differ.
func (s *Session) planBuckets() {
	if s.options.Group == nil {
		return
	}
	var room int64
	for _, st := range slices.Backward(s.trainedStacks()) {
		if len(s.buckets) == 0 || room <= 0 && st.matrix {
			s.buckets, room = append(s.buckets, &bucket{}), s.gradients.size/bucketCount
		}
		last := s.buckets[len(s.buckets)-1]
		last.stacks = append(last.stacks, st)
		room -= s.stacks[st].Grad.Bytes()
	}
}

// compilePieces cuts the program after the last op that uses each bucket, and once more at its end.
func (g *Graph) compilePieces(ops []kernels.Op, scratch kernels.Tensor) (err error) {
	s, ends := g.session, map[*slot]int{}
	for at, step := range g.steps {
		for _, o := range step.operands {
			ends[slotOf(*o.Tensor)] = at + 1
		}
	}
	g.pieces = make([]kernels.Program, len(s.buckets))
	first := 0
	for i, b := range s.buckets {
		end := first
		for _, st := range b.stacks {
			end = max(end, ends[slotOf(s.stacks[st].Grad)])
		}
		if i == len(s.buckets)-1 {
			end = len(ops)
		}
		if end > first {
			if g.pieces[i], err = s.keep(s.device.Compile(ops[first:end], scratch)); err != nil {
				return err
			}
		}
		first = end
	}
	return nil
}

// Reduce is [Graph.Accumulate] for the last batch of an update. It also replaces all that has
// accumulated with its sum over the ranks of [Options.Group], a part at a time while the backward pass
// runs. Without a group it is Accumulate.
//
// Every rank must call it once an update, with the same masks and on graphs that agree in
// [GraphOptions.WholeGradients]. A rank whose batch is empty or refused still takes its part in the
// sum, so no other waits for it; the refusal is returned afterwards.
func (g *Graph) Reduce(batch []Example, share float64) error {
	s := g.session
	if s.options.Group == nil {
		return g.Accumulate(batch, share)
	}
	if err := s.settle(); err != nil {
		return err
	}
	if !g.learns || g.changes {
		return fmt.Errorf("%s cannot sum gradients: it must have a backward pass, and write no weights or masks", g.name)
	}
	var (
		summed int
		lost   error // the group's failure, after which no call is made
	)
	sumNext := func() {
		lost = s.sum(s.buckets[summed])
		summed++
	}
	err := g.run(batch, share, func() error {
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
			if sumNext(); lost != nil {
				break
			}
		}
		return nil
	})
	for lost == nil && summed < len(s.buckets) {
		sumNext()
	}
	if lost == nil {
		lost = s.options.Group.Join()
	}
	if lost != nil {
		return errors.Join(fmt.Errorf("summing gradients over the ranks: %w", lost), err)
	}
	return err
}

// sum starts the sum of a bucket.
func (s *Session) sum(b *bucket) error {
	first, last := slotOf(s.stacks[b.stacks[len(b.stacks)-1]].Grad), slotOf(s.stacks[b.stacks[0]].Grad)
	return s.options.Group.Sum(s.gradients.buffer, first.offset, (last.offset+last.size-first.offset)/4)
}

// Tokens counts the tokens that the loss would average over in a batch, and runs nothing. A batch's
// share of an update is its part of the tokens of all the update's batches, on all ranks.
func (l *Loss) Tokens(batch []Example) int64 { return int64(l.rows.total(batch)) }

// DropGradients forgets the gradients that have accumulated, so that an update can be tried again.
// [Loss.Take] forgets their loss.
func (s *Session) DropGradients() error {
	if err := s.running(); err != nil {
		return err
	}
	return s.clear(s.gradients)
}
