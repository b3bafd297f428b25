package main

import (
	"math"

	"github.com/spf13/pflag"

	"github.com/espalier/espalier/cmd/espalier/internal/option"
	"github.com/espalier/espalier/nn/gpt"
	"github.com/espalier/espalier/nn/transformer"
)

// A recipe is how a preset trains, where no flag says otherwise.
type recipe struct {
	preset                     string
	steps, batchTokens, warmup int
	rate                       float64
	vocab                      int // 0 for the preset's own
	context                    int // of a language model
}

var recipes = []recipe{
	// The preset's 101 tokens leave no room for the 256 bytes that spell whatever is not learned.
	{preset: "micro", steps: 200, batchTokens: 512, rate: 3e-3, warmup: 40, vocab: 512, context: 32},
	{preset: "tiny", steps: 2000, batchTokens: 2048, rate: 3e-3, warmup: 400, context: 128},
	{preset: "small", steps: 20_000, batchTokens: 4096, rate: 5e-4, warmup: 4000, context: 256},
	{preset: "base", steps: 100_000, batchTokens: 4096, rate: 5e-4, warmup: 4000, context: 512},
	{preset: "big", steps: 300_000, batchTokens: 4096, rate: 3e-4, warmup: 4000, context: 1024},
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

// languageModel returns the preset as a decoder alone, with the layers of both its sides.
func (r recipe) languageModel() (gpt.Config, error) {
	c, err := r.model()
	return gpt.Config{
		Vocab: c.Vocab, Context: r.context, Width: c.Width, Hidden: c.Hidden, Layers: 2 * c.Layers, Heads: c.Heads, Dropout: c.Dropout,
	}, err
}

// fineTuning returns the recipe for a language model that has been trained already. The rate is constant,
// so that a run of any length learns and the last prunes can still heal; a wider model needs a lower one.
func fineTuning(model gpt.Config) recipe {
	const rateAtGPT2Small, widthOfGPT2Small = 1e-4, 768
	r := recipeFor(transformer.Config{Width: model.Width, Hidden: model.Hidden})
	r.steps, r.warmup = min(r.steps, 1000), 0
	r.rate = max(1, math.Round(1e6*rateAtGPT2Small*widthOfGPT2Small/float64(model.Width))) / 1e6
	return r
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
