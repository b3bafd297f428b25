package gpu

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/espalier/espalier/kernels"
)

// planSelfAttention plans for a capacity at which any sequence may be the longest, or one token long.
func planSelfAttention(t *testing.T, version, rows, heads, headWidth int) *plan {
	c, err := newChip(version, kernels.AutoPrecision)
	require.NoError(t, err)
	list, x := kernels.NewTensor(kernels.Int32, 1, rows), kernels.NewTensor(c.operand, rows, heads*headWidth)
	all := kernels.Spans{Start: list, Length: list, Longest: 1024}
	p, err := c.plan(&kernels.Attention{
		Queries: all, Keys: all, Heads: heads, Q: x, K: x, V: x, Out: x,
		LogSum: kernels.NewTensor(kernels.Float32, rows, heads),
	}, 0)
	require.NoError(t, err)
	return p
}

func TestAttentionPicksItsVariant(t *testing.T) {
	for _, c := range []struct {
		version, headWidth int
		source             string
	}{
		{90, 16, "attention.cu"}, {80, 32, "attention.cu"}, {86, 64, "attention.cu"}, {120, 128, "attention.cu"},
		{90, 48, "attention_plain.cu"}, {90, 256, "attention_plain.cu"}, {75, 64, "attention_plain.cu"},
	} {
		p := planSelfAttention(t, c.version, 8192, 8, c.headWidth)
		assert.Empty(t, p.problem)
		assert.Equal(t, c.source, p.launches[0].source, "sm_%d, head width %d", c.version, c.headWidth)
	}
}

func TestAttentionLaunchesFewBlocksForAWorstCase(t *testing.T) {
	p := planSelfAttention(t, 90, 32768, 16, 64)
	assert.Less(t, p.launches[0].grid.x, 4096, "a block for each possible task would make 8 million")
}

func TestAttentionRefusesMoreTasksThanItCanCount(t *testing.T) {
	assert.Contains(t, planSelfAttention(t, 90, 1<<28, 16, 64).problem, "268435456 rows")
}
