package main

import (
	"github.com/spf13/pflag"

	"github.com/espalier/espalier/cmd/espalier/internal/option"
	"github.com/espalier/espalier/nn/transformer"
)

// A recipe is how a preset trains, where no flag says otherwise.
type recipe struct {
	preset                     string
	steps, batchTokens, warmup int
	rate                       float64
	vocab                      int // 0 for the preset's own
}

var recipes = []recipe{
	// The preset's 101 tokens leave no room for the 256 bytes that spell whatever is not learned.
	{preset: "micro", steps: 200, batchTokens: 512, rate: 3e-3, warmup: 40, vocab: 512},
	{preset: "tiny", steps: 2000, batchTokens: 2048, rate: 3e-3, warmup: 400},
	{preset: "small", steps: 20_000, batchTokens: 4096, rate: 5e-4, warmup: 4000},
	{preset: "base", steps: 100_000, batchTokens: 4096, rate: 5e-4, warmup: 4000},
	{preset: "big", steps: 300_000, batchTokens: 4096, rate: 3e-4, warmup: 4000},
}

func (r recipe) String() string { return r.preset }

// model returns the preset's shape, with the recipe's vocabulary.
func (r recipe) model() (transformer.Config, error) {
	model, err := transformer.Preset(r.preset)
	if r.vocab != 0 {
		model.Vocab = r.vocab
	}
	return model, err
}

// recipeFor returns the recipe of the widest preset that is no wider than model, in either of its widths.
func recipeFor(model transformer.Config) recipe {
	found := recipes[0]
	for _, r := range recipes {
		if preset, err := r.model(); err == nil && preset.Width <= model.Width && preset.Hidden <= model.Hidden {
			found = r
		}
	}
	return found
}

func registerPreset(flags *pflag.FlagSet, chosen *recipe, usage string) {
	*chosen = recipes[1]
	flags.Var(option.Choice(chosen, recipes...), "preset", usage)
}
