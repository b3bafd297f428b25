//go:build peers

package tokenizer

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/espalier/espalier/internal/peertest"
)

func TestHuggingFaceGivesTheSameIDs(t *testing.T) {
	const characters = "aaabeä\u0308\u0323한\u1161\u1100梨🍐12<s>.▁   \t\n\u00a0\u2003\u0085\u200d"
	training := slices.Concat(sample, oddText, randomLines(1, 500, characters))
	texts := slices.Concat(sample, oddText, randomLines(2, 2000, characters+"xé\x01\x1c"))
	for _, size := range []int{MinSize, 275, 2000} {
		for kind, ours := range learnBoth(t, training, size) {
			var reply struct {
				IDs     [][]int32
				Decoded []string
				Saved   string
			}
			peertest.Run(t, "testdata/encode.py", map[string]any{"tokenizer": string(ours.JSON()), "texts": texts}, &reply)
			require.Len(t, reply.IDs, len(texts))
			for i, text := range texts {
				require.Equal(t, reply.IDs[i], ours.Encode(text), "%s of %d: %+q", kind, size, text)
			}
			assert.Equal(t, sample, reply.Decoded[:len(sample)])
			saved, err := Parse([]byte(reply.Saved))
			require.NoError(t, err)
			assert.Equal(t, ours.JSON(), saved.JSON())
		}
	}
}
