//go:build cuda

package train_test

import (
	"testing"

	"github.com/espalier/espalier/cuda"
)

func TestRanksOnGPUsMatchOneRankAndNoneWaitsForAStuckOne(t *testing.T) {
	if gpus, _ := cuda.Devices(); len(gpus) < 2 {
		t.Skip("RANKS ON GPUS ARE NOT TESTED: that takes two, real or simulated")
	}
	onEachStage(t, func(t *testing.T, play stage) {
		s := scene{Ranks: 2, Dir: t.TempDir(), Device: "auto", Method: "empty shards", Mishap: "NaN", Victim: 1}
		parts := play.finishes(t, s)
		s.Device = "cpu"
		requireAsOneRank(t, s, parts[0])

		s = scene{Ranks: 2, Dir: t.TempDir(), Device: "auto", Method: "empty shards", Mishap: "stuck", Victim: 1, Timeout: 2 * patience}
		play.fails(t, s, `rank 1[^:;]* is alive, but has kept the others waiting`)
	})
}
