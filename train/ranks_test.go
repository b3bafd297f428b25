package train_test

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/espalier/espalier/internal/testbed"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/kernels/device"
	"github.com/espalier/espalier/train/dist"
)

func openFor(world *dist.World, name string) (kernels.Device, error) {
	return world.Open(cmp.Or(name, "cpu"), device.WithPrecision(kernels.FP32), device.WithThreads(1))
}

// finishes plays a scene in which every rank must end well, with the same bits.
func (play stage) finishes(t *testing.T, s scene) []part {
	t.Helper()
	parts := play(t, s)
	for rank, p := range parts {
		require.Empty(t, p.Err, "rank %d", rank)
		require.Equal(t, 20, p.Step)
		require.Equal(t, [2]uint64{parts[0].Masks, parts[0].Weights}, [2]uint64{p.Masks, p.Weights}, "rank %d", rank)
		require.True(t, rank == 0 || p.Notices == "", p.Notices)
	}
	return parts
}

// fails plays a scene in which every rank must end with an error that matches a pattern.
func (play stage) fails(t *testing.T, s scene, pattern string) []part {
	t.Helper()
	parts := play(t, s)
	for rank, p := range parts {
		require.Regexp(t, pattern, p.Err, "rank %d", rank)
	}
	return parts
}

// requireAsOneRank compares a scene's files with those of one rank that has no mishap, and returns that rank.
func requireAsOneRank(t *testing.T, s scene, got part) part {
	t.Helper()
	alone := scene{Ranks: 1, Dir: t.TempDir(), Method: s.Method, Teacher: s.Teacher, Device: s.Device}
	if s.Mishap == "NaN" {
		alone.Mishap = s.Mishap
	}
	one := stage(goroutines).finishes(t, alone)[0]
	require.Equal(t, one.Masks, got.Masks)
	testbed.RequireNear(t, weightsOf(t, alone.Dir), weightsOf(t, s.Dir), 1e-4, 1e-5)
	want, lines := metrics(t, alone.Dir), metrics(t, s.Dir)
	require.Len(t, lines, len(want))
	for i, line := range lines {
		for _, key := range []string{"step", "epoch", "wpb", "bsz", "sparsity", "skipped", "prunes", "valid_one"} {
			require.Equal(t, want[i][key], line[key], "%s of line %d", key, i+1)
		}
		for _, key := range []string{"loss", "gnorm", "valid_loss"} {
			if want[i][key] != nil || line[key] != nil {
				require.InEpsilon(t, want[i][key], line[key], 1e-4, "%s of line %d", key, i+1)
			}
		}
	}
	return one
}

func TestRanksMatchOneRank(t *testing.T) {
	onEachStage(t, func(t *testing.T, play stage) {
		for _, s := range []scene{{Ranks: 2}, {Ranks: 3}, {Ranks: 3, Method: "empty shards"}} {
			s.Dir = t.TempDir()
			requireAsOneRank(t, s, play.finishes(t, s)[0])
			lines := metrics(t, s.Dir)
			assert.EqualValues(t, s.Ranks, lines[0]["ranks"])
			assert.Positive(t, lines[0]["sent_bytes"])
		}
	})
}

func TestEachOfFourRanksHoldsItsShareOfTheOptimizersState(t *testing.T) {
	onEachStage(t, func(t *testing.T, play stage) {
		s := scene{Ranks: 4, Dir: t.TempDir(), Method: "adamw"}
		parts := play.finishes(t, s)
		one := requireAsOneRank(t, s, parts[0])
		for rank, p := range parts {
			share := float64(p.Held) / float64(one.Held)
			assert.True(t, share > 0.6 && share <= 0.65, "rank %d holds %v of what one holds alone", rank, share)
			assert.Equal(t, p.Planned, p.Peak, "rank %d", rank)
		}
	})
}

func TestAWeightThatFlipsOnOneRankIsReplacedByItsOwners(t *testing.T) {
	stage(goroutines).finishes(t, scene{Ranks: 2, Dir: t.TempDir(), Mishap: "flipped weight", Victim: 1})
}

func TestRanksPruneAndLearnInEveryWay(t *testing.T) {
	play, trunk := stage(goroutines), scene{Ranks: 2, Dir: t.TempDir(), Method: "dense"}
	trunk.StopAt = 4
	play.fails(t, trunk, "stopped after step 5 ")
	for _, s := range []scene{
		{Method: "saliency"}, {Method: "l0"}, {Method: "rigl"}, {Method: "lottery"}, {Teacher: trunk.Dir}, {Method: "late", Branch: trunk.Dir},
	} {
		t.Run(cmp.Or(s.Method, "teacher"), func(t *testing.T) {
			s.Ranks, s.Dir = 3, t.TempDir()
			requireAsOneRank(t, s, play.finishes(t, s)[0])
		})
	}
}

func TestARankWithLessMemoryTakesMoreMicroBatches(t *testing.T) {
	onEachStage(t, func(t *testing.T, play stage) {
		s := scene{Ranks: 2, Dir: t.TempDir(), Method: "large batch", Mishap: "little memory", Victim: 1}
		parts := play.finishes(t, s)
		assert.Equal(t, 1, parts[0].MicroBatches)
		assert.Greater(t, parts[1].MicroBatches, 1)
		assert.Regexp(t, `memory of rank 1: .* micro-batches`, parts[0].Notices)
		requireAsOneRank(t, s, parts[0])

		s.Dir, s.Mishap = filepath.Join(s.Dir, "new"), "no memory"
		for _, p := range play.fails(t, s, `^rank 1[^:]*: out of memory`) {
			assert.True(t, p.Memory)
		}
		assert.NoDirExists(t, s.Dir)
	})
}

func TestAStepWhoseMemoryRanOutOnOneRankIsMadeAgainByAll(t *testing.T) {
	onEachStage(t, func(t *testing.T, play stage) {
		// Step 7 is still to be counted when step 8, the first of an epoch, fails.
		s := scene{Ranks: 2, Dir: t.TempDir(), Method: "pipelined", Mishap: "memory runs out", Victim: 1}
		parts := play.finishes(t, s)
		assert.Regexp(t, `step 8 will be made again, in less memory: rank 1`, parts[0].Notices)
		assert.Greater(t, parts[1].MicroBatches, parts[0].MicroBatches)
		requireAsOneRank(t, s, parts[0])
	})
}

func TestAPrunedRunMovesToASmallerPlan(t *testing.T) {
	s := scene{Ranks: 2, Dir: t.TempDir(), Method: "pipelined and pruned", Mishap: "memory runs out", Victim: 1}
	p := stage(goroutines).finishes(t, s)[0]
	assert.Contains(t, p.Notices, "will be made again, in less memory")
	requireAsOneRank(t, s, p)
}

func TestANaNOnOneRankIsSkippedByAll(t *testing.T) {
	onEachStage(t, func(t *testing.T, play stage) {
		s := scene{Ranks: 3, Dir: t.TempDir(), Mishap: "NaN", Victim: 2}
		parts := play.finishes(t, s)
		for _, p := range parts {
			assert.Equal(t, []int{mishapStep + 1}, p.Skipped)
		}
		requireAsOneRank(t, s, parts[0])
	})
}

func TestRanksStopTogetherAndResumeOnAnyNumber(t *testing.T) {
	onEachStage(t, func(t *testing.T, play stage) {
		whole, first := scene{Ranks: 2, Dir: t.TempDir()}, scene{Ranks: 2, Dir: t.TempDir(), StopAt: 8}
		play.finishes(t, whole)
		for _, p := range play.fails(t, first, `^stopped after step 9 of 20; the last good checkpoint is .*9.safetensors$`) {
			assert.True(t, p.Cancelled)
		}
		for _, s := range []scene{{Ranks: 1}, {Ranks: 2}, {Ranks: 3, Mishap: "other directory", Victim: 1}} {
			s.Dir = t.TempDir()
			require.NoError(t, os.CopyFS(s.Dir, os.DirFS(first.Dir)))
			p := play.finishes(t, s)[0]
			assert.Contains(t, p.Notices, "resuming after step 9,")
			if s.Ranks == 2 {
				requireSameRun(t, whole.Dir, s.Dir)
				assert.NotContains(t, p.Notices, "warning")
				continue
			}
			assert.Contains(t, p.Notices, fmt.Sprintf("the number of ranks was 2, and is now %d", s.Ranks))
			requireAsOneRank(t, s, p)
			if s.Mishap != "" {
				assert.Contains(t, p.Notices, "sending the checkpoint to rank 1")
				assert.NoDirExists(t, filepath.Join(s.Dir, "elsewhere"))
			}
		}
	})
}

func TestRanksWithOtherSettingsOrDataAreRefusedByName(t *testing.T) {
	for mishap, want := range map[string]string{
		"other seed": "  seed: 2, but 1 on rank 0\n  steps between saves: 6, but 5 on rank 0$",
		"other data": "  corpus: other, but training on rank 0$",
	} {
		s := scene{Ranks: 3, Dir: filepath.Join(t.TempDir(), "run"), Mishap: mishap, Victim: 2}
		for _, p := range stage(goroutines).fails(t, s, "^rank 2: the settings or data differ from rank 0's:\n"+want) {
			assert.True(t, p.Input)
		}
		assert.NoDirExists(t, s.Dir)
	}
}

func TestTroubleOnOneRankEndsAllAndKeepsWhatWasSound(t *testing.T) {
	for _, c := range []struct {
		mishap string
		victim int
		want   string
		saved  int
	}{
		{"bad batch", 1, "rank 1: the next batch cannot be used: the disk is gone", 8},
		{"other batch", 1, "rank 1 and rank 0 have read different batches", 8},
		{"fault in the backward pass", 1, "rank 1: running training: the chip is on fire", 5},
		{"weight flipped in a prune", 1, "after a prune, rank 1 and rank 0 differ in their weights", 5},
		{"full disk", 0, "rank 0: writing .*8.safetensors", 5},
	} {
		t.Run(c.mishap, func(t *testing.T) {
			s := scene{Ranks: 2, Dir: t.TempDir(), Mishap: c.mishap, Victim: c.victim}
			stage(goroutines).fails(t, s, fmt.Sprintf("%s.*; the last good checkpoint is .*0%d.safetensors$", c.want, c.saved))
			require.FileExists(t, checkpointOf(s.Dir, c.saved))
		})
	}
}

func TestRanksWithDifferentTroublesInOneStepEndAlike(t *testing.T) {
	s := scene{Ranks: 2, Dir: t.TempDir(), Mishap: "bad next batch", Victim: 1, Elsewhere: "fault in the backward pass"}
	stage(goroutines).fails(t, s, `^step 7: rank 0: .* on fire\nrank 1: .* the disk is gone; the last good checkpoint is .*5.safetensors$`)
}

// A posing device is a CPU that passes for a GPU with a fixed amount free.
type posing struct {
	kernels.Device
	free int64
}

func (p posing) Info() kernels.Info {
	info := p.Device.Info()
	info.Kind = "cuda"
	return info
}

func (p posing) Memory() (kernels.Memory, error) { return kernels.Memory{Free: p.free}, nil }

func TestAPlanForRanksCountsNCCLAgainstWhatIsFree(t *testing.T) {
	worlds, err := dist.Local(2, dist.Options{})
	require.NoError(t, err)
	j, closed := newJob(""), make(chan error)
	j.World = worlds[0]
	fit, err := j.plan(posing{openCPU(t), 1e9})
	go func() { closed <- worlds[1].Close() }()
	require.NoError(t, errors.Join(err, worlds[0].Close(), <-closed))
	assert.EqualValues(t, 0.97e9, fit.Limit)
	assert.Equal(t, "NCCL", fit.Parts[len(fit.Parts)-1].Name)
}

func TestARankThatPanicsLeavesNoneWaiting(t *testing.T) {
	onEachStage(t, func(t *testing.T, play stage) {
		s := scene{Ranks: 2, Dir: t.TempDir(), Mishap: "panic", Victim: 1}
		play.fails(t, s, `rank 1[^:]*: it has panicked|recovered from a bug`)
	})
}

// patience is a timeout that a crowded machine does not reach by accident.
const patience = 3 * time.Second

func TestARankThatIsAliveButStuckIsNamed(t *testing.T) {
	onEachStage(t, func(t *testing.T, play stage) {
		s := scene{Ranks: 3, Dir: t.TempDir(), Mishap: "stuck", Victim: 1, Timeout: patience}
		play.fails(t, s, `^step \d: (summing[^:]*: )?rank 1[^:;]* is alive, but has kept the others waiting for 3s while making a step; `+
			`the last good checkpoint is .*5.safetensors$`)
	})
}

func TestASlowValidationIsNoStall(t *testing.T) {
	onEachStage(t, func(t *testing.T, play stage) {
		play.finishes(t, scene{Ranks: 2, Dir: t.TempDir(), Mishap: "slow scorer", Timeout: patience})
	})
}
