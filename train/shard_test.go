package train

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/espalier/espalier/nn"
)

func TestShardsTakeEveryExampleOnceAndAboutEqualTokens(t *testing.T) {
	const longest = 30
	random := rand.New(rand.NewPCG(1, 1))
	for range 500 {
		batch, size := make([]nn.Example, random.IntN(20)), 1+random.IntN(9)
		var total int64
		for i := range batch {
			batch[i] = nn.Example{ID: int64(i), Tokens: map[string][]int32{"text": make([]int32, random.IntN(longest+1))}}
			total += cost(batch[i])
		}
		joined := []nn.Example{}
		for rank := range size {
			var tokens int64
			for _, example := range shard(batch, rank, size) {
				joined, tokens = append(joined, example), tokens+cost(example)
			}
			require.InDelta(t, float64(total)/float64(size), tokens, longest)
		}
		require.Equal(t, batch, joined)
	}
}
