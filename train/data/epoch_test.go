package data

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/espalier/espalier/train/tokenizer"

	"github.com/espalier/espalier/train/internal/batching"
)

func TestAnEpochHasEachPairOnceWithinTheLimit(t *testing.T) {
	const pairs = 300
	targets := strings.Split(numbered(pairs, "t"), "\n")
	corpus := mustLoad(t, Options{Whitespace: true}, numbered(pairs, "s"), numbered(pairs, "t"))
	for _, limit := range []int{0, 5, 40, 499, 1490, 100_000} {
		seen := map[int64]bool{}
		count, batch := corpus.Epoch(1, 0, limit)
		for index := range count {
			examples, err := batch(index)
			require.NoError(t, err)
			require.NotEmpty(t, examples)
			tokens := 0
			for _, example := range examples {
				require.False(t, seen[example.ID])
				seen[example.ID] = true
				want := append(corpus.Tokenizer().Encode(targets[example.ID]), tokenizer.EOS)
				require.Equal(t, want, example.Tokens["target"])
				tokens += len(want)
			}
			assert.True(t, tokens <= limit || len(examples) == 1)
			assert.True(t, count == 1 || tokens > limit/2-8, "%d tokens at a limit of %d", tokens, limit)
		}
		assert.Len(t, seen, pairs)
	}
}

// Stored runs resume at a position in this order, so it must never change.
func TestTheShuffleIsFixed(t *testing.T) {
	order := batching.Shuffled(10, 1, 0)
	assert.Equal(t, []int32{7, 0, 1, 4, 5, 3, 2, 8, 9, 6}, order)
	assert.NotEqual(t, order, batching.Shuffled(10, 1, 1))
	assert.NotEqual(t, order, batching.Shuffled(10, 2, 0))
	assert.NotEqual(t, order, batching.Shuffled(10, 0, 1))
}

func TestCuts(t *testing.T) {
	for _, test := range []struct{ lengths, want []int }{
		{slices.Repeat([]int{2}, 11), []int{0, 5, 8, 11}},
		{[]int{3, 20, 3, 3}, []int{0, 1, 2, 4}},
		{[]int{5, 5, 20}, []int{0, 2, 3}},
		{[]int{20}, []int{0, 1}},
	} {
		assert.Equal(t, test.want, batching.Cut(len(test.lengths), 10, func(i int) int { return test.lengths[i] }))
	}
}

func TestMisuseIsAnError(t *testing.T) {
	corpus := mustLoad(t, Options{}, "a", "b")
	count, batch := corpus.Epoch(1, 0, 10)
	_, err := batch(count)
	assert.ErrorContains(t, err, "no batch 1")
	examples, err := batch(0)
	require.NoError(t, err)

	require.NoError(t, corpus.Close())
	assert.Equal(t, "a", corpus.Tokenizer().Decode(examples[0].Tokens["source"]))
	_, err = batch(0)
	assert.ErrorIs(t, err, errClosed)
	_, batch = corpus.Epoch(1, 1, 10)
	_, err = batch(0)
	assert.ErrorIs(t, err, errClosed)
}
