package prune_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/nn"
	"github.com/espalier/espalier/prune"
)

// near returns 100 weights that rise from scale to 1.1 times it.
func near(name string, scale float32) matrix {
	m := matrix{name: name, rows: 10, cols: 10}
	for i := range 100 {
		m.values = append(m.values, scale*(1+float32(i)/1000))
	}
	return m
}

func TestLayerCollapse(t *testing.T) {
	onEach(t, func(t *testing.T, dev kernels.Device) {
		for _, c := range []struct {
			config  prune.Config
			pruned  []int64
			emptied []string
		}{
			{prune.Config{Scope: prune.Global}, []int64{0, 100}, []string{"small"}},
			{prune.Config{Scope: prune.Global, Cap: 0.9}, []int64{10, 90}, nil},
			{prune.Config{Scope: prune.Global, Cap: 0.57}, []int64{43, 57}, nil}, // 0.57 · 100 is just under 57
			{prune.Config{Scope: prune.Global, Cap: 0.8, Pattern: prune.Blocks(2, 5, prune.L2)}, []int64{20, 80}, nil},
			{prune.Config{Scope: prune.Module}, []int64{50, 50}, nil},
			{prune.Config{Scope: prune.Normalized}, []int64{50, 50}, nil},
			{prune.Config{Scope: prune.Normalized, Pattern: prune.Blocks(2, 5, prune.L1)}, []int64{50, 50}, nil},
		} {
			r := start(t, dev, c.config, near("large", 1), near("small", 0.001))
			assert.Equal(t, c.emptied, r.prune(prune.Target(0.5)).Emptied, "%+v", c.config)
			assert.Equal(t, c.pruned, r.pruned(), "%+v", c.config)
		}
	})
}

func TestAnImpossibleCapIsRefused(t *testing.T) {
	dev := onCPU(t)
	for _, scope := range []prune.Scope{prune.Global, prune.Module, prune.ERK, prune.Normalized} {
		r := start(t, dev, prune.Config{Scope: scope, Cap: 0.4}, near("large", 1), near("small", 0.001))
		_, err := r.Prune(prune.Target(0.5))
		requireRefusal(t, err, "the cap of 0.4 lets only")
		assert.Zero(t, r.report().Pruned)
	}
}

func TestNormalizedScoresAreRankedAgainstTheirOwnMean(t *testing.T) {
	onEach(t, func(t *testing.T, dev kernels.Device) {
		// Over their means, 5 and 500, these are 0.2, 0.4, 1, 2.4 and 0.3, 0.9, 1.3, 1.5.
		r := start(t, dev, prune.Config{Scope: prune.Normalized},
			matrix{"a", 2, 2, []float32{1, -2, 5, 12}}, row("b", 150, 450, -650, 750), row("zeros", 0, 0))
		r.prune(prune.Count(6))
		assert.Equal(t, []string{".. ##", "..##", ".."}, []string{r.picture("a"), r.picture("b"), r.picture("zeros")})
	})
}

func TestERKKeepsNoMatrixAboveFullAndTheTotalExact(t *testing.T) {
	dev := onCPU(t)
	r := start(t, dev, prune.Config{Scope: prune.ERK}, normal("a", 4, 4, 1), normal("b", 100, 100, 1))
	r.prune(prune.Target(0.9))
	assert.Equal(t, []int64{0, 9014}, r.pruned()) // a's share, 8/208 of the 1,002 kept, would be 39

	r = start(t, dev, prune.Config{Scope: prune.ERK}, normal("a", 10, 30, 1), normal("b", 20, 100, 1))
	r.prune(prune.Count(2300 - 400))
	assert.Equal(t, []int64{300 - 100, 2000 - 300}, r.pruned())

	r = start(t, dev, prune.Config{Scope: prune.ERK, Pattern: prune.Rows(prune.L1)}, normal("a", 10, 30, 1), normal("b", 20, 100, 1))
	r.prune(prune.Target(0.83))
	assert.Equal(t, []int64{7 * 30, 17 * 100}, r.pruned())
}

func TestERKIsExactForAnyShapesAndCap(t *testing.T) {
	dev := onCPU(t)
	check(t, 100, func(t *rapid.T) {
		var matrices []matrix
		for i := range rapid.IntRange(1, 6).Draw(t, "matrices") {
			side := rapid.IntRange(1, 40)
			matrices = append(matrices, normal(fmt.Sprint(i), side.Draw(t, "rows"), side.Draw(t, "cols"), 1))
		}
		limit := rapid.SampledFrom([]float64{1, 0.875, 0.75}).Draw(t, "cap")
		r := open(t, dev, prune.Config{Scope: prune.ERK, Cap: limit}, matrices...)
		defer r.close()
		var room int64
		for _, m := range matrices {
			room += int64(limit * float64(len(m.values)))
		}
		for range 3 {
			count := rapid.Int64Range(0, room).Draw(t, "count")
			require.Equal(t, count, r.prune(prune.Count(count)).Count)
			room -= count
		}
		for _, tensor := range r.report().Tensors {
			require.LessOrEqual(t, tensor.Sparsity, limit)
		}
	})
}

func TestOverridesFollowTheCurveToTheirOwnSparsity(t *testing.T) {
	onEach(t, func(t *testing.T, dev kernels.Device) {
		r := start(t, dev, prune.Config{
			Scope: prune.Global, Cap: 0.9, Schedule: prune.Linear{Final: 0.8, End: 2, Every: 1},
			Overrides: []prune.Override{{Name: "embed/a", Sparsity: 0}, {Name: "emb*", Sparsity: 0.4}},
		}, near("embed/a", 1), near("large", 1), near("embed/b", 5), near("small", 0.001))
		r.must(r.AfterUpdate(1))
		assert.Equal(t, []int64{0, 0, 20, 80}, r.pruned())
		r.must(r.AfterUpdate(2))
		assert.Equal(t, []int64{0, 70, 40, 90}, r.pruned())
		_, err := r.Prune(prune.Share(0.1))
		requireRefusal(t, err, "go with a Target")
	})
}

func TestWhatIsLeftOutIsListedAndUntouched(t *testing.T) {
	config := prune.Config{Pattern: prune.NOfM(2, 4), Include: []string{"layer.*"}, Exclude: []string{"*.[2-9]"}}
	r := start(t, onCPU(t), config,
		normal("embed", 2, 4, 1), normal("layer.0", 2, 4, 1), normal("layer.1", 2, 6, 1), normal("layer.2", 2, 4, 1))
	r.prune(prune.Target(0.5))
	assert.Equal(t, prune.Report{
		Sparsity: 0.5, Weights: 8, Pruned: 4,
		Tensors: []prune.TensorReport{{Name: "layer.0", Shape: []int{2, 4}, Sparsity: 0.5, Weights: 8, Pruned: 4}},
		LeftOut: []prune.LeftOut{
			{Name: "embed", Reason: "it is not among those included"},
			{Name: "layer.1", Reason: "2:4 needs a multiple of 4 columns, and it has 6"},
			{Name: "layer.2", Reason: `"*.[2-9]" excludes it`},
		},
	}, r.report())
	for _, left := range r.report().LeftOut {
		assert.NotContains(t, r.mask(left.Name), false)
	}
}

func TestWhatCannotHappenToAModelIsRefusedBeforeItStarts(t *testing.T) {
	dev := onCPU(t)
	for words, config := range map[string]prune.Config{
		`"encoder*" matches no matrix`: {Include: []string{"encoder*"}},
		`"bias" matches no matrix`:     {Include: []string{"bias"}},
		`"embd" matches no matrix`:     {Exclude: []string{"bias", "embd"}},
		"every matrix is left out":     {Exclude: []string{"*"}},
		"multiple of 4 columns":        {Pattern: prune.NOfM(2, 4)},
		"do not divide its shape, 3x5": {Pattern: prune.Blocks(2, 2, prune.L1)},
		`override "a" applies to no`:   {Overrides: []prune.Override{{Name: "*"}, {Name: "a"}}},
		"would empty the model":        {Schedule: prune.Geometric{Share: 0.2, End: 30, Every: 1}},
		"too low to take any":          {Schedule: prune.OneShot{Final: 0.01}},
		"lets only 14 go":              {Scope: prune.Global, Cap: 0.52, Schedule: prune.OneShot{Final: 0.52}},
	} {
		set := declare(normal("a", 3, 5, 1), normal("b", 3, 5, 1))
		set.Vector("bias", 3, nn.Constant(0))
		_, err := prune.New(nn.NewSession(dev, set, nn.Options{}), config)
		requireRefusal(t, err, words)
	}
}
