package prune_test

import (
	"encoding/json"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/espalier/espalier/internal/testbed"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/nn"
	"github.com/espalier/espalier/prune"
)

func TestAmongEqualsExactlyTheEarliestGo(t *testing.T) {
	onEach(t, func(t *testing.T, dev kernels.Device) {
		r := start(t, dev, prune.Config{}, row("w", 1, -1, 1, 1, 2, 3))
		r.prune(prune.Target(0.5))
		assert.Equal(t, "...###", r.picture("w"))

		r = start(t, dev, prune.Config{}, matrix{"w", 25, 40, slices.Repeat([]float32{7}, 1000)})
		assert.EqualValues(t, 300, r.prune(prune.Target(0.3)).Count)
		assert.Equal(t, 300, slices.Index(r.mask("w"), true))

		negative := float32(math.Copysign(0, -1))
		r = start(t, dev, prune.Config{}, row("w", 1, 0, negative, 0, negative))
		r.prune(prune.Count(2))
		assert.Equal(t, "#..##", r.picture("w"))
	})
}

func TestThreeKindsOfAmount(t *testing.T) {
	dev := onCPU(t)
	for amount, left := range map[prune.Amount]int64{prune.Target(0.5): 50, prune.Share(0.5): 25, prune.Count(1): 98} {
		r := start(t, dev, prune.Config{}, normal("w", 10, 10, 1))
		r.prune(amount)
		event := r.prune(amount)
		assert.Equal(t, []int64{100 - left}, r.pruned(), "%T", amount)
		assert.InDelta(t, float64(100-left)/100, event.Sparsity, 1e-12)
	}
}

func TestABadAmountChangesNothing(t *testing.T) {
	r := start(t, onCPU(t), prune.Config{}, normal("w", 10, 10, 1))
	refusals := map[prune.Amount]string{
		prune.Count(-1): "must not be negative", prune.Count(101): "only 100 remain", prune.Target(90): "for 90%, write 0.9",
		prune.Count(1 << 40): "1099511627776 weights", nil: "no amount",
	}
	for _, bad := range []float64{-0.1, 1.5, 95, math.NaN(), math.Inf(1)} {
		refusals[prune.Share(bad)], refusals[prune.Target(bad)] = "must be from 0 to 1", "must be from 0 to 1"
	}
	for amount, words := range refusals {
		_, err := r.Prune(amount)
		requireRefusal(t, err, words)
	}
	assert.Zero(t, r.report().Pruned)
}

func TestCountsRoundHalfToEvenAndSparsityIsMeasured(t *testing.T) {
	r := start(t, onCPU(t), prune.Config{Scope: prune.Module}, normal("a", 1, 5, 1), normal("b", 1, 7, 1), normal("c", 1, 9, 1))
	event := r.prune(prune.Target(0.5))
	assert.Equal(t, []int64{2, 4, 4}, r.pruned())
	assert.InDelta(t, 10.0/21, event.Sparsity, 1e-12)
}

func TestTheZeroConfigPrunesNothing(t *testing.T) {
	r := start(t, onCPU(t), prune.Config{}, normal("w", 4, 4, 1))
	assert.Empty(t, r.follow(100))
	assert.Nil(t, r.must(r.BeforeUpdate(1)))
	assert.Equal(t, []any{0, 7, false}, []any{r.End(), r.Clock(7), r.Regrows()})
	assert.Empty(t, prune.Config{}.Settings())
}

func TestMakingPermanentKeepsTheZerosAndLiftsTheMask(t *testing.T) {
	onEach(t, func(t *testing.T, dev kernels.Device) {
		r := start(t, dev, prune.Config{}, row("w", 4, -1, 2, 3))
		r.prune(prune.Count(2))
		require.NoError(t, r.MakePermanent())
		assert.Equal(t, "####", r.picture("w"))
		assert.Equal(t, []float32{4, 0, 0, 3}, testbed.Collect(t, r.session, r.session.Weights)["w"])
	})
}

func TestAnEventSurvivesJSON(t *testing.T) {
	r := start(t, onCPU(t), prune.Config{Scope: prune.Global, Schedule: prune.OneShot{Final: 0.5, Step: 3}},
		row("a", 1, 2), row("b", 3, 4))
	event := r.follow(3)[0]
	text, err := json.Marshal(event)
	require.NoError(t, err)
	assert.JSONEq(t, `{"step": 3, "scope": "global", "count": 2, "sparsity": 0.5, "emptied": ["a"]}`, string(text))
	var again prune.Event
	require.NoError(t, json.Unmarshal(text, &again))
	assert.Equal(t, event, again)
}

func TestAPrunerNeedsASessionThatCanServeIt(t *testing.T) {
	dev := onCPU(t)
	_, err := prune.New(start(t, dev, prune.Config{}, row("w", 1, 2)).session, prune.Config{})
	require.ErrorContains(t, err, "before Plan or Start")

	_, err = prune.New(nn.NewSession(dev, declare(row("w", 1, 2)), nn.Options{}), prune.Config{Criterion: prune.Saliency})
	requireRefusal(t, err, "without an optimizer")

	vectors := new(nn.Parameters)
	vectors.Vector("bias", 4, nn.Constant(1))
	_, err = prune.New(nn.NewSession(dev, vectors, nn.Options{}), prune.Config{Schedule: prune.OneShot{Final: 0.5}})
	requireRefusal(t, err, "no matrices")
}
