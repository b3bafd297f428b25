package train

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/nn"
	"github.com/espalier/espalier/train/dist/ranks"
)

// errRetry marks a step that all ranks have dropped because memory ran out on one.
var errRetry = errors.New("the step must be made again")

// An outcome is how a rank's part of a step went. The highest among the ranks decides.
type outcome int

const (
	succeeded outcome = iota
	outOfMemory
	badBatch
	failed
)

func outcomeOf(err error) outcome {
	switch {
	case err == nil:
		return succeeded
	case errors.Is(err, errBadBatch):
		return badBatch
	case errors.As(err, new(*kernels.OutOfMemoryError)):
		return outOfMemory
	}
	return failed
}

// A vote is what a rank says between the backward pass and the update. It does not tell of a gradient that is not
// finite: that is in the sum, so every rank finds it and skips the update.
type vote struct {
	Outcome outcome
	Stop    bool     // its context has ended
	Batch   [2]int64 // the examples and tokens of the whole batch, as it read them
}

// sumGradients sums the whole batch's gradient, or else fails on all ranks with nothing changed. With whole, every rank
// gets all of it, and otherwise only what it needs for the update.
// A rank that could not read the batch passes that error. Nothing here waits for a GPU.
func (c *coordinator) sumGradients(ctx context.Context, session *nn.Session, p pass, batch []nn.Example, readErr error, whole bool) error {
	if readErr != nil {
		batch = nil
	}
	own, tokens := c.part(batch), p.loss.Tokens(batch)
	joins := c.group.Joins()
	reduce := p.graph.ReduceScatter
	if whole {
		reduce = p.graph.Reduce
	}
	err := reduce(own, float64(p.loss.Tokens(own))/float64(max(tokens, 1)))
	if c.group.Joins() == joins {
		return err // the others are still inside their sums
	}
	err = errors.Join(readErr, markRefusal(err))
	c.refused = nil
	errors.As(err, &c.refused)

	votes, err := ranks.Share(c.world, vote{outcomeOf(err), ctx.Err() != nil, [2]int64{int64(len(batch)), tokens}}, err)
	if votes == nil {
		return err
	}
	worst := succeeded
	for _, v := range votes {
		worst, c.stop = max(worst, v.Outcome), c.stop || v.Stop
	}
	if mismatched := mismatchedRanks(votes, func(v vote) [2]int64 { return v.Batch }); worst == succeeded && mismatched != nil {
		worst, err = badBatch, fmt.Errorf("%s and rank 0 have read different batches", c.world.Names(mismatched))
	}
	if worst == failed && errors.Is(err, errBadBatch) {
		return ranks.Agreed(errors.New(err.Error())) // or this rank alone would go on to save
	}
	if worst == succeeded || worst == failed {
		return err
	}
	_, lossErr := p.loss.Take().Wait()
	if err := c.world.Agree(errors.Join(lossErr, session.DropGradients())); err != nil {
		return err
	}
	return ranks.Agreed(marked{err, map[outcome]error{outOfMemory: errRetry, badBatch: errBadBatch}[worst]})
}

// A marked error has the text of its own error, and also matches mark in [errors.Is].
type marked struct {
	error
	mark error
}

func (m marked) Unwrap() []error { return []error{m.error, m.mark} }

// An exactFloat is a float64 that crosses between ranks exactly, even one that JSON has no number for.
type exactFloat uint64

func exact(x float64) exactFloat    { return exactFloat(math.Float64bits(x)) }
func (f exactFloat) value() float64 { return math.Float64frombits(uint64(f)) }

// sumLosses returns the total of the ranks' losses. It also checks that they have one gradient norm, and
// tells them of rank 0's newest checkpoint.
func (c *coordinator) sumLosses(own nn.LossTotal, norm float64, saved *int, err error) (total nn.LossTotal, _ error) {
	if c.world.Size() == 1 {
		return own, err
	}
	type result struct {
		Loss, NLL, Norm exactFloat
		Tokens          int64
		Saved           int
	}
	if !finite(norm) {
		norm = math.Inf(1) // NaNs differ in their bits
	}
	all, err := ranks.Share(c.world, result{exact(own.Loss), exact(own.NLL), exact(norm), own.Tokens, *saved}, err)
	if err != nil {
		return total, err
	}
	if mismatched := mismatchedRanks(all, func(r result) exactFloat { return r.Norm }); mismatched != nil {
		return total, ranks.Agreed(fmt.Errorf("%s and rank 0 differ in the norm of the summed gradient (%v and %v), so their weights would part",
			c.world.Names(mismatched), all[mismatched[0]].Norm.value(), all[0].Norm.value()))
	}
	for _, r := range all {
		total = total.Add(nn.LossTotal{Loss: r.Loss.value(), NLL: r.NLL.value(), Tokens: r.Tokens})
	}
	*saved = all[0].Saved
	return total, nil
}
