package prune_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorgonia.org/tensor"

	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/prune"
)

func TestPatternsByName(t *testing.T) {
	for text, want := range map[string]prune.Pattern{
		"unstructured": {}, "2:4": prune.NOfM(2, 4), "1:32": prune.NOfM(1, 32), "block:4x8": prune.Blocks(4, 8, prune.L1),
		"2:4:transposable": prune.Transposable(),
		"Block:1x16:L2":    prune.Blocks(1, 16, prune.L2), "rows": prune.Rows(prune.L1), "columns:l2": prune.Columns(prune.L2),
	} {
		var got, again prune.Pattern
		require.NoError(t, got.UnmarshalText([]byte(text)))
		require.NoError(t, again.UnmarshalText([]byte(got.String())))
		assert.Equal(t, []prune.Pattern{want, want}, []prune.Pattern{got, again}, text)
	}
	for _, text := range []string{"", "4:2", "4:4", "0:4", "2:0", "2:6", "2:64", "2:4:l1", "4:8:transposable", "block:0x4", "block:4", "rows:l3"} {
		assert.Error(t, new(prune.Pattern).UnmarshalText([]byte(text)), text)
	}
}

func TestTwoOfFourIsReachedGradually(t *testing.T) {
	onEach(t, func(t *testing.T, dev kernels.Device) {
		r := start(t, dev, prune.Config{Pattern: prune.NOfM(2, 4), Schedule: prune.Linear{End: 4, Every: 1}},
			row("w", 1, 2, 3, 4, 80, 60, 70, 50))
		for step, want := range []string{".#######", "..######", "..#####.", "..###.#."} {
			r.must(r.AfterUpdate(step + 1))
			assert.Equal(t, want, r.picture("w"))
		}
		for _, amount := range []prune.Amount{prune.Count(1), prune.Share(0.5), prune.Target(0.85), prune.Target(0.51)} {
			_, err := r.Prune(amount)
			requireRefusal(t, err, "2:4 ends at sparsity 0.5")
		}
	})
}

func TestTransposableEndsWithTwoInEveryRowAndColumnOfABlock(t *testing.T) {
	onEach(t, func(t *testing.T, dev kernels.Device) {
		const rows, cols = 12, 40
		// Plain 2:4 would keep the last two columns whole.
		known := matrix{"known", 4, 4, []float32{1, 2, 9, 9, 2, 1, 9, 9, 7, 7, 8, 8, 7, 7, 8, 8}}
		r := start(t, dev, prune.Config{Pattern: prune.Transposable(), Schedule: prune.Linear{End: 3, Every: 1}},
			normal("w", rows, cols, 1), known, normal("misfit", 6, 4, 1))
		for step := 1; step <= 3; step++ {
			r.setWeights("w", normal(fmt.Sprint(step), rows, cols, 1).values) // The best patterns change as it trains.
			r.must(r.AfterUpdate(step))
		}
		assert.Equal(t, "..## ..## ##.. ##..", r.picture("known"))
		assert.NotContains(t, r.picture("misfit"), ".")
		inRows, inCols := make([]int, rows*cols/4), make([]int, rows*cols/4)
		for i, kept := range r.mask("w") {
			if kept {
				inRows[i/4]++
				inCols[i/cols/4*cols+i%cols]++
			}
		}
		twos := slices.Repeat([]int{2}, rows*cols/4)
		assert.Equal(t, [][]int{twos, twos}, [][]int{inRows, inCols})
	})
}

func TestTwoOfFourHoldsWhateverWasPrunedBefore(t *testing.T) {
	r := start(t, onCPU(t), prune.Config{Pattern: prune.NOfM(2, 4)}, row("w", 1, 2, 3, 4, 5, 6, 7, 8))
	half := []bool{false, false, false, false, true, true, true, true}
	require.NoError(t, r.session.SetMask(r.find("w"), tensor.New(tensor.WithShape(1, 8), tensor.WithBacking(half))))
	assert.InDelta(t, 0.75, r.prune(prune.Target(0.5)).Sparsity, 1e-12)
	assert.Equal(t, "......##", r.picture("w"))
}

func TestBlocksGoWholeByTheirNorm(t *testing.T) {
	onEach(t, func(t *testing.T, dev kernels.Device) {
		w := matrix{"w", 2, 6, []float32{
			2, -2, 5, 0, 9, 9,
			2, 2, 0, 0, 9, 9,
		}}
		for norm, want := range map[prune.Norm]string{prune.L1: "##..## ##..##", prune.L2: "..#### ..####"} {
			r := start(t, dev, prune.Config{Pattern: prune.Blocks(2, 2, norm)}, w)
			assert.EqualValues(t, 4, r.prune(prune.Count(1)).Count)
			assert.Equal(t, want, r.picture("w"))
			r.prune(prune.Share(0.5))
			assert.Equal(t, "....## ....##", r.picture("w"))
		}
	})
}

func TestSuppliedMasksOnlyEverPruneAndCountTowardTheSchedule(t *testing.T) {
	onEach(t, func(t *testing.T, dev kernels.Device) {
		masks := given(map[string][]bool{"a": {true, true, true, false}})
		r := start(t, dev, prune.Config{Scope: prune.Global, Masks: masks, Schedule: prune.OneShot{Final: 0.5}},
			row("a", 1, 7, 8, 9), row("b", 2, 3, 4, 5))
		r.prune(prune.Count(1))
		event := r.must(r.AfterUpdate(0))
		assert.Equal(t, []string{".##.", "..##"}, []string{r.picture("a"), r.picture("b")})
		assert.EqualValues(t, 3, event.Count)
		assert.Equal(t, "given has no mask for 1 of the 2 matrices, such as b", event.Note)
	})
}

func TestMasksThatFitNothingAreRefused(t *testing.T) {
	for words, masks := range map[string]map[string][]bool{
		"no mask for 1 of the 1": {"other": {true}}, "3 values for 1x2 weights": {"w": {true, true, true}},
	} {
		_, err := start(t, onCPU(t), prune.Config{Masks: given(masks)}, row("w", 1, 2)).AfterUpdate(0)
		requireRefusal(t, err, words)
	}
}
