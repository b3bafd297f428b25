// Package batching orders examples and cuts them into batches, the same way in every release.
package batching

import (
	"encoding/binary"
	"math/bits"
	"math/rand/v2"
)

// Shuffled returns the numbers below count in an epoch's order. It takes only raw words from ChaCha8,
// whose stream has a published specification. A resumed run needs the same order, so the rest is not
// left to rand.Shuffle.
func Shuffled(count int, seed uint64, epoch int) []int32 {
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

// Cut returns where each batch starts, and then count. It fills each batch in turn, and then
// evens out the last two, since a few tokens would make a noisy update at the full learning rate.
func Cut(count, limit int, length func(position int) int) []int {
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
