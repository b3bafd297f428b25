package train_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/espalier/espalier/nn"
	"github.com/espalier/espalier/train"
)

func TestInBatchesCountsExamplesAndNotTokens(t *testing.T) {
	examples := make([]nn.Example, 11)
	for i := range examples {
		examples[i].Tokens = map[string][]int32{"words": make([]int32, 1+100*i)}
	}
	source, err := train.InBatches(examples, 4)
	require.NoError(t, err)
	count, batch := source.Epoch(1, 0, 50)
	var sizes []int
	seen := map[int64]bool{}
	for index := range count {
		some, err := batch(index)
		require.NoError(t, err)
		sizes = append(sizes, len(some))
		for _, e := range some {
			seen[e.ID] = true
		}
	}
	assert.Equal(t, []int{4, 4, 3}, sizes)
	assert.Len(t, seen, 11)

	other, err := train.InBatches(examples, 5)
	require.NoError(t, err)
	assert.NotEqual(t, source.Fingerprint(), other.Fingerprint(), "a run must not resume with other batches")
	_, err = train.InBatches(examples, 0)
	assert.ErrorContains(t, err, "a batch of 0 examples")
}
