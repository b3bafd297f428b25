package main

import (
	"math/rand/v2"

	"github.com/espalier/espalier/internal/special"
	"github.com/espalier/espalier/nn"
)

// syntheticLength is the length of the sentences that stand in for a corpus, with their end token.
const syntheticLength = 32

// A syntheticSource stands in for a corpus: one batch of random sentences, all of one length.
type syntheticSource struct {
	vocab, length int
	longest       int  // what a plan must have room for
	windows       bool // whether they are a language model's, and not pairs
}

// first is the name of the input beside "target".
func (s syntheticSource) first() string {
	if s.windows {
		return "input"
	}
	return "source"
}

func (s syntheticSource) batch(seed uint64, batchTokens int) []nn.Example {
	random := rand.New(rand.NewPCG(seed, 0))
	sentence := func() []int32 {
		tokens := make([]int32, s.length)
		for i := range tokens {
			tokens[i] = special.End + random.Int32N(int32(s.vocab)-special.End)
		}
		return tokens
	}
	batch := make([]nn.Example, max(1, batchTokens/s.length))
	for i := range batch {
		batch[i] = nn.Example{ID: int64(i), Tokens: map[string][]int32{s.first(): sentence(), "target": sentence()}}
	}
	return batch
}

func (s syntheticSource) Epoch(seed uint64, _, batchTokens int) (int, func(int) ([]nn.Example, error)) {
	return 1, func(int) ([]nn.Example, error) { return s.batch(seed, batchTokens), nil }
}

func (s syntheticSource) Longest() map[string]int {
	return map[string]int{s.first(): s.longest, "target": s.longest}
}

func (syntheticSource) Fingerprint() string { return "synthetic" }
