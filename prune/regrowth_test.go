package prune_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/espalier/espalier/internal/testbed"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/prune"
)

// halfway swaps half of what remains at step 10, where the cosine has fallen to one half.
func halfway(growth prune.Growth) prune.Config {
	return prune.Config{Schedule: prune.OneShot{Final: 0.5}, Regrowth: prune.Regrowth{Growth: growth, Share: 1, Every: 10, End: 20}}
}

func TestRigLDropsTheSmallestAndGrowsTheSteepest(t *testing.T) {
	onEach(t, func(t *testing.T, dev kernels.Device) {
		r := start(t, dev, halfway(prune.RigL), row("w", 1, 2, 3, 4, 8, -5, 7, 6))
		r.must(r.AfterUpdate(0))
		for step := range 40 {
			require.Equal(t, step == 10, r.NeedsWholeGradients(step), "step %d", step)
		}
		// The steepest of all is about to be dropped, and must not come straight back.
		r.setGradient("w", []float32{-3, 1, 2, 0, 0, 9, 0, 0})
		assert.Equal(t, &prune.Event{Step: 10, Scope: prune.ERK, Count: 2, Regrown: 2, Sparsity: 0.5}, r.must(r.BeforeUpdate(10)))
		assert.Equal(t, "#.#.#.#.", r.picture("w"))
		_, err := r.session.Update(1)
		require.NoError(t, err)
		assert.Equal(t, []float32{3, 0, -2, 0, 8, 0, 7, 0}, testbed.Collect(t, r.session, r.session.Weights)["w"])
	})
}

func TestRigLSaysWhenItCannotUseTheGradient(t *testing.T) {
	onEach(t, func(t *testing.T, dev kernels.Device) {
		for words, gradient := range map[string][]float32{"not finite": {nan, 1, 1, 1}, "WholeGradients": {0, 0, 1, 1}} {
			r := start(t, dev, halfway(prune.RigL), row("w", 1, 2, 3, 4))
			r.must(r.AfterUpdate(0))
			r.setGradient("w", gradient)
			event := r.must(r.BeforeUpdate(10))
			assert.Contains(t, event.Note, words)
			assert.Zero(t, event.Regrown)
			assert.Equal(t, "..##", r.picture("w"))
		}
	})
}

func TestSETGrowsAtRandomAndKeepsEachMatrixsCount(t *testing.T) {
	dev := onCPU(t)
	rewire := func(seed uint64) []bool {
		config := halfway(prune.SET)
		config.Seed, config.Overrides = seed, []prune.Override{{Name: "b", Sparsity: 0.1}}
		r := start(t, dev, config, normal("a", 20, 20, 1), normal("b", 10, 10, 1))
		require.False(t, r.Regrows())
		r.must(r.AfterUpdate(0))
		before := r.masks()
		// b would drop 45, but has only 10 to bring back.
		assert.EqualValues(t, 100+10, r.must(r.BeforeUpdate(10)).Regrown)
		assert.Equal(t, []int64{200, 10}, r.pruned())
		after, changed := r.masks(), 0
		for i := range after {
			if after[i] != before[i] {
				changed++
			}
		}
		assert.Equal(t, 2*110, changed)
		return after
	}
	assert.True(t, slices.Equal(rewire(1), rewire(1)))
	assert.False(t, slices.Equal(rewire(1), rewire(2)))
}
