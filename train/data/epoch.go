package data

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"math/rand/v2"

	"github.com/espalier/espalier/nn"
)

var errClosed = errors.New("the corpus is closed")

// Epoch shuffles the pairs and cuts them into count batches of at most batchTokens target tokens,
// EOS included; a pair that is longer goes alone. The batches depend only on the corpus and the
// arguments, in every release.
//
// batch returns one of them, for an index from 0. An example's ID is the pair's index among those
// kept, and its Tokens are "source" and "target", each ending in EOS.
func (c *Corpus) Epoch(seed uint64, epoch, batchTokens int) (count int, batch func(index int) ([]nn.Example, error)) {
	return c.batches(shuffled(c.Len(), seed, epoch), batchTokens, c.targetLength, c.example)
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
	cuts := cut(len(order), batchTokens, func(position int) int { return length(order[position]) })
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

// shuffled takes only raw words from ChaCha8, whose stream has a published specification. A
// resumed run needs the same order, so the rest is not left to rand.Shuffle.
func shuffled(count int, seed uint64, epoch int) []int32 {
	var key [32]byte
	binary.LittleEndian.PutUint64(key[:], seed)
	binary.LittleEndian.PutUint64(key[8:], uint64(epoch))
	stream := rand.NewChaCha8(key)
	order := make([]int32, count)
	for i := range order {
		other, _ := bits.Mul64(stream.Uint64(), uint64(i+1))
		order[i] = order[other]
		order[other] = int32(i)
	}
	return order
}

// cut returns where each batch starts, and then count. It fills each batch in turn, and then
// evens out the last two, since a few tokens would make a noisy update at the full learning rate.
func cut(count, limit int, length func(position int) int) []int {
	var cuts []int
	previous, current := 0, 0 // tokens in the last two batches
	for position := range count {
		tokens := length(position)
		if position == 0 || current+tokens > limit {
			cuts = append(cuts, position)
			previous, current = current, 0
		}
		current += tokens
	}
	for last := len(cuts) - 1; last > 0; cuts[last]-- {
		tokens := length(cuts[last] - 1)
		if previous, current = previous-tokens, current+tokens; current > previous {
			break
		}
	}
	return append(cuts, count)
}
