package prune_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/prune"
)

var nan, infinity = float32(math.NaN()), float32(math.Inf(1))

func TestRandomMasksAreSeededNestedAndEven(t *testing.T) {
	dev := onCPU(t)
	draw := func(seed uint64, deviation float64, targets ...prune.Target) rig {
		r := start(t, dev, prune.Config{Scope: prune.Global, Criterion: prune.Random, Seed: seed},
			normal("a", 50, 50, deviation), normal("b", 50, 50, 1))
		for _, target := range targets {
			r.prune(target)
		}
		return r
	}
	r := draw(1, 1, 0.6)
	assert.Equal(t, r.masks(), draw(1, 0, 0.1, 0.3, 0.6).masks(), "neither the weights nor the way there matter")
	assert.NotEqual(t, r.masks(), draw(2, 1, 0.6).masks())
	assert.NotEqual(t, r.masks(), draw(1<<32+1, 1, 0.6).masks())
	assert.NotEqual(t, r.mask("a"), r.mask("b"))
	assert.InDelta(t, 1500, r.pruned()[0], 60) // 3.5 standard deviations
}

func TestSaliencyGoesByWeightTimesGradient(t *testing.T) {
	onEach(t, func(t *testing.T, dev kernels.Device) {
		r := start(t, dev, prune.Config{Criterion: prune.Saliency, Schedule: prune.OneShot{Final: 0.5}}, row("w", 1, 2, 3, -4))
		assert.Nil(t, r.must(r.AfterUpdate(0)))
		r.setGradient("w", []float32{-9, 1, 0.5, 1})
		assert.Empty(t, r.must(r.BeforeUpdate(1)).Note)
		assert.Nil(t, r.must(r.AfterUpdate(1)))
		assert.Equal(t, "#..#", r.picture("w"))
	})
}

func TestABadGradientDecidesNoMaskAndStopsNoSchedule(t *testing.T) {
	onEach(t, func(t *testing.T, dev kernels.Device) {
		for _, c := range []struct {
			gradient []float32
			flaw     string
		}{{[]float32{nan, 9, 0, 0}, "not finite"}, {[]float32{9, infinity, 0, 0}, "not finite"}, {make([]float32, 4), "zero"}} {
			r := start(t, dev, prune.Config{Criterion: prune.Saliency, Schedule: prune.OneShot{Final: 0.5}}, row("w", 4, 1, 2, 3))
			r.setGradient("w", c.gradient)
			_, err := r.Prune(prune.Count(1))
			requireRefusal(t, err, "the gradient is "+c.flaw)
			assert.Equal(t, "pruned by magnitude, because the gradient is "+c.flaw, r.must(r.BeforeUpdate(1)).Note)
			assert.Equal(t, "#..#", r.picture("w"))
		}
	})
}

func TestSuppliedScoresKeepTheirSignAndAreReadAtEachPrune(t *testing.T) {
	onEach(t, func(t *testing.T, dev kernels.Device) {
		scores := map[string][]float32{"w": {0, 5, -7, 1, 2, 3}}
		r := start(t, dev, prune.Config{Scores: given(scores)}, normal("w", 2, 3, 1))
		r.prune(prune.Count(1))
		scores["w"][4] = -infinity
		r.prune(prune.Count(1))
		assert.Equal(t, "##. #.#", r.picture("w"))

		scores["w"][5] = nan
		_, err := r.Prune(prune.Count(1))
		requireRefusal(t, err, "the scores of w have NaN in row 1, column 2")
		delete(scores, "w")
		_, err = r.Prune(prune.Count(1))
		requireRefusal(t, err, "0 values for 2x3 weights")
	})
}

func TestScoresOfALargeMatrixArriveWhole(t *testing.T) {
	dev, w := onCPU(t), normal("w", 700, 501, 1)
	magnitudes := make([]float32, len(w.values))
	for i, value := range w.values {
		magnitudes[i] = max(value, -value)
	}
	plain, scored := start(t, dev, prune.Config{}, w), start(t, dev, prune.Config{Scores: given(map[string][]float32{"w": magnitudes})}, w)
	plain.prune(prune.Target(0.5))
	scored.prune(prune.Target(0.5))
	assert.True(t, plain.picture("w") == scored.picture("w"))
}
