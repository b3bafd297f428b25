package data

import (
	"errors"
	"fmt"

	"github.com/espalier/espalier/nn"
	"github.com/espalier/espalier/train/internal/batching"
)

var errClosed = errors.New("the corpus is closed")

// Epoch shuffles the pairs and cuts them into count batches of at most batchTokens target tokens,
// EOS included; a pair that is longer goes alone. The batches depend only on the corpus and the
// arguments, in every release.
//
// batch returns one of them, for an index from 0. An example's ID is the pair's index among those
// kept, and its Tokens are "source" and "target", each ending in EOS.
func (c *Corpus) Epoch(seed uint64, epoch, batchTokens int) (count int, batch func(index int) ([]nn.Example, error)) {
	return c.batches(batching.Shuffled(c.Len(), seed, epoch), batchTokens, c.targetLength, c.example)
}

// batches cuts the examples of the given numbers, in their order, by their lengths.
func (c *Corpus) batches(order []int32, batchTokens int, length func(int32) int, example func(int32) nn.Example) (
	count int, batch func(index int) ([]nn.Example, error),
) {
	c.mutex.RLock()
	defer c.mutex.RUnlock()
	if c.mapping == nil {
		// With no batch at all, the caller would never see the error.
		return 1, func(int) ([]nn.Example, error) { return nil, errClosed }
	}
	cuts := batching.Cut(len(order), batchTokens, func(position int) int { return length(order[position]) })
	count = len(cuts) - 1
	return count, func(index int) ([]nn.Example, error) {
		c.mutex.RLock()
		defer c.mutex.RUnlock()
		if c.mapping == nil {
			return nil, errClosed
		}
		if index < 0 || index >= count {
			return nil, fmt.Errorf("there is no batch %d in an epoch of %d", index, count)
		}
		examples := make([]nn.Example, 0, cuts[index+1]-cuts[index])
		for _, number := range order[cuts[index]:cuts[index+1]] {
			examples = append(examples, example(number))
		}
		return examples, nil
	}
}
