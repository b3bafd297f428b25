package nn

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSlotsThatLiveTogetherShareNoByte(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		lives := make([]life, 1+random.IntN(30))
		for i := range lives {
			first := random.IntN(20)
			lives[i] = life{&slot{size: 1 + random.Int64N(3000)}, first, first + random.IntN(8)}
		}
		end := pack(lives, 512)
		for i, a := range lives {
			require.True(t, a.slot.offset >= 512 && a.slot.offset%slotAlignment == 0 && a.slot.offset+a.slot.size <= end)
			for _, b := range lives[:i] {
				together := a.first <= b.last && b.first <= a.last
				share := a.slot.offset < b.slot.offset+b.slot.size && b.slot.offset < a.slot.offset+a.slot.size
				require.False(t, together && share, "seed %d", seed)
			}
		}
	}
}

func TestAChainNeedsRoomForTwo(t *testing.T) {
	var lives []life
	for i := range 50 {
		lives = append(lives, life{&slot{size: 1024}, i, i + 1})
	}
	require.EqualValues(t, 2048, pack(lives, 0))
}
