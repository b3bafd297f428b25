package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheLoopLearnsAndPrunesTheNoiseAway(t *testing.T) {
	var out strings.Builder
	require.NoError(t, run(&out, "cpu"))
	for _, line := range []string{"pruned 64 weights", "pruned 160 weights", "sparsity 0.799", "sparsity 0.901"} {
		assert.Contains(t, out.String(), line)
	}
	var loss float64
	var kept, zeros [2]int
	_, err := fmt.Sscanf(out.String()[strings.Index(out.String(), "step 600"):],
		"step 600: loss %f\nweights kept for each input: [%d %d 0 0 0 0 0 0]\nzeros left for each input: [%d %d 32 32 32 32 32 32]",
		&loss, &kept[0], &kept[1], &zeros[0], &zeros[1])
	require.NoError(t, err, out.String())
	assert.Less(t, loss, 0.1)
	assert.Equal(t, [2]int{hidden - kept[0], hidden - kept[1]}, zeros)
}
