package prune_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/espalier/espalier/prune"
)

func resolve(t *testing.T, config prune.Config, steps int) prune.Config {
	resolved, err := config.Resolve(steps)
	require.NoError(t, err)
	return resolved
}

func TestEachSchedulePrunesWhenAndAsFarAsItSays(t *testing.T) {
	dev := onCPU(t)
	square := func(step int) float64 { return float64(step*step) / 1e5 }
	for name, c := range map[string]struct {
		schedule prune.Schedule
		pruned   map[int]int64 // of 10,000, by step
	}{
		"an end between intervals": {prune.Cubic{Final: 0.9, End: 250, Every: 100}, map[int]int64{50: 4392, 150: 8424, 250: 9000}},
		"begin is end":             {prune.Cubic{Final: 0.9, Begin: 70, End: 70}, map[int]int64{70: 9000}},
		"an interval too long":     {prune.Cubic{Final: 0.9, Begin: 10, End: 20, Every: 500}, map[int]int64{20: 9000}},
		"linear":                   {&prune.Linear{Final: 0.6, Begin: 30, End: 90, Every: 20}, map[int]int64{50: 2000, 70: 4000, 90: 6000}},
		"before training":          {prune.OneShot{Final: 0.5}, map[int]int64{0: 5000}},
		"at the last step":         {prune.OneShot{Final: 0.5, Step: 300}, map[int]int64{300: 5000}},
		"a share, to the end":      {prune.Geometric{Share: 0.5, Begin: 20, Every: 90}, map[int]int64{110: 5000, 200: 7500, 290: 8750}},
		"a share, to a sparsity":   {prune.Geometric{Share: 0.5, Final: 0.8, Every: 10}, map[int]int64{10: 5000, 20: 7500, 30: 8000}},
		"a share that meets it":    {prune.Geometric{Share: 0.1, Final: 0.19, Every: 10}, map[int]int64{10: 1000, 20: 1900}},
		"custom":                   {prune.Custom{Sparsity: square, End: 200, Every: 100}, map[int]int64{100: 1000, 200: 4000}},
		"lottery":                  {prune.Lottery{Final: 0.75, Rounds: 2, RewindTo: 30}, map[int]int64{120: 5000, 210: 7500}},
	} {
		r := start(t, dev, resolve(t, prune.Config{Schedule: c.schedule}, 300), normal("w", 100, 100, 1))
		events, pruned := r.follow(300), map[int]int64{}
		for _, event := range events {
			pruned[event.Step] = int64(math.Round(event.Sparsity * 1e4))
		}
		assert.Equal(t, c.pruned, pruned, name)
		assert.Equal(t, events[len(events)-1].Step, r.End(), name)
	}
}

func TestDefaultsComeFromTheRunsLength(t *testing.T) {
	assert.Equal(t, prune.Cubic{Final: 0.9, Begin: 400, End: 1800, Every: 50},
		resolve(t, prune.Config{Schedule: prune.Cubic{Final: 0.9}}, 2000).Schedule)
	assert.Equal(t, prune.Linear{Final: 0.75, Begin: 20, End: 90, Every: 7},
		resolve(t, prune.Config{Schedule: prune.Linear{}, Pattern: prune.NOfM(1, 4)}, 100).Schedule)
	assert.Equal(t, prune.Geometric{Share: 0.02, Final: 0.9, End: 114 * 12, Every: 12},
		resolve(t, prune.Config{Schedule: prune.Geometric{Share: 0.02, Final: 0.9}}, 2000).Schedule)
	assert.Equal(t, map[string]string{
		"sparsity": "0.9", "scope": "erk", "criterion": "random", "pattern": "unstructured", "prune-seed": "7",
		"schedule": "one-shot", "prune-end": "0", "exclude": "embed.*",
		"regrow": "rigl", "regrow-share": "0.3", "regrow-every": "100", "regrow-end": "1500",
	}, resolve(t, prune.Config{
		Criterion: prune.Random, Seed: 7, Schedule: prune.OneShot{Final: 0.9}, Exclude: []string{"embed.*"},
		Regrowth: prune.Regrowth{Growth: prune.RigL},
	}, 2000).Settings())
}

func TestAnyRunEndsAtItsSparsityAndResolvesToItself(t *testing.T) {
	dev := onCPU(t)
	for _, c := range []struct {
		schedule prune.Schedule
		shortest int
	}{
		{prune.Cubic{Final: 0.9}, 1}, {prune.Linear{Final: 0.9}, 1},
		{prune.Geometric{Share: 0.5, Final: 0.9}, 4}, {prune.Lottery{Final: 0.9}, 6},
	} {
		for _, extra := range []int{0, 1, 2, 3, 5, 17, 100, 999} {
			steps := c.shortest + extra
			config := resolve(t, prune.Config{Schedule: c.schedule}, steps)
			assert.Equal(t, config, resolve(t, config, steps))
			assert.Equal(t, config, resolve(t, config, 0))
			r := start(t, dev, config, normal("w", 10, 10, 1))
			r.follow(steps)
			assert.Equal(t, []int64{90}, r.pruned(), "%+v", config.Schedule)
		}
	}
}

func TestCustomCurvesAreToldApart(t *testing.T) {
	settings := func(bend float64) map[string]string {
		curve := func(step int) float64 { return 0.5 * math.Pow(float64(step)/10, bend) }
		return resolve(t, prune.Config{Schedule: prune.Custom{Sparsity: curve, End: 10}}, 10).Settings()
	}
	assert.Equal(t, settings(1), settings(1))
	assert.NotEqual(t, settings(1), settings(2))
}

func TestSenselessConfigsAreRefusedInWords(t *testing.T) {
	half, twoOfFour := prune.OneShot{Final: 0.5}, prune.NOfM(2, 4)
	set := prune.Regrowth{Growth: prune.SET}
	custom := func(sparsity func(step int) float64) prune.Config {
		return prune.Config{Schedule: prune.Custom{Sparsity: sparsity, End: 20, Every: 10}}
	}
	for words, config := range map[string]prune.Config{
		"end at step 101, but the run has only 100": {Schedule: prune.Cubic{Final: 0.9, End: 101}},
		"end at step 500":                    {Schedule: prune.OneShot{Final: 0.9, Step: 500}},
		"begin at step 95, after its end":    {Schedule: prune.Cubic{Final: 0.9, Begin: 95}},
		"cannot have -1 steps":               {Schedule: prune.Linear{Final: 0.9, Every: -1}},
		"no final sparsity":                  {Schedule: prune.Cubic{}},
		"leave no weights":                   {Schedule: prune.Cubic{Final: 1}},
		"for 90%, write 0.9":                 {Schedule: prune.Cubic{Final: 90}},
		"is NaN":                             {Schedule: prune.Lottery{Final: math.NaN()}},
		"100 times would empty the model":    {Schedule: prune.Geometric{Share: 0.2, Every: 1}},
		"reaches 0.9 at step 1140":           {Schedule: prune.Geometric{Share: 0.02, Final: 0.9, Every: 10}},
		"first prune would come at step 200": {Schedule: prune.Geometric{Share: 0.2, Every: 200}},
		"must be at least":                   {Schedule: prune.Geometric{Final: 0.5}},
		"make 120, but the run has only 100": {Schedule: prune.Lottery{Final: 0.9, Length: 20}},
		"no steps to train in":               {Schedule: prune.Lottery{Final: 0.9, RewindTo: 99}},
		"no Sparsity function":               custom(nil),
		"falls from 0.1 to 0.05 at step 20":  custom(func(step int) float64 { return 1 / float64(step) }),
		"the sparsity at step 20 is 1.5":     custom(func(step int) float64 { return float64(step-5) / 10 }),
		"still at sparsity 0":                custom(func(int) float64 { return 0 }),
		"has the sparsity 0.5, not 0.85":     {Pattern: twoOfFour, Schedule: prune.Cubic{Final: 0.85}},
		"has the sparsity 0.5, not 0.25":     {Pattern: twoOfFour, Schedule: prune.Cubic{Final: 0.25}},
		"nothing to decide":                  {Pattern: twoOfFour, Scope: prune.ERK},
		"3:7 is impossible":                  {Pattern: prune.NOfM(3, 7)},
		"no such norm":                       {Pattern: prune.Rows(3)},
		"cannot rank whole rows":             {Pattern: prune.Rows(prune.L1), Scope: prune.Global},
		"the same scale":                     {Criterion: prune.Random, Scope: prune.Normalized},
		"no scores are given":                {Criterion: prune.Supplied},
		"would not use them":                 {Criterion: prune.Random, Scores: given[float32](nil)},
		`no scope "9"`:                       {Scope: 9},
		`no criterion "9"`:                   {Criterion: 9},
		"with a cap of 0.4":                  {Schedule: half, Cap: 0.4},
		"the cap is -1":                      {Cap: -1},
		"above the cap":                      {Cap: 0.5, Overrides: []prune.Override{{Name: "a", Sparsity: 0.6}}},
		`cannot read the name "a[0"`:         {Exclude: []string{"a[0"}},
		"would break the pattern":            {Regrowth: set, Schedule: half, Pattern: twoOfFour},
		"lottery-ticket rounds":              {Regrowth: set, Schedule: &prune.Lottery{Final: 0.5}},
		"needs pruned weights":               {Regrowth: set},
		"would never happen":                 {Regrowth: set, Schedule: prune.OneShot{Final: 0.5, Step: 100}},
		"regrowth would end at step 200":     {Regrowth: prune.Regrowth{Growth: prune.SET, End: 200}, Schedule: half},
		"no method":                          {Regrowth: prune.Regrowth{Every: 5}, Schedule: half},
	} {
		_, err := config.Resolve(100)
		requireRefusal(t, err, words)
	}
	_, err := prune.Config{Schedule: prune.Cubic{Final: 0.9}}.Resolve(0)
	requireRefusal(t, err, "call Config.Resolve first")
}
