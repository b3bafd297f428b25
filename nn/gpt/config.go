package gpt

import (
	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/nn/transformer"
)

// Kind is what a saved [Model] is called.
const Kind = "gpt2"

// Config is the shape of a model.
type Config struct {
	Vocab   int `json:"vocab" toml:"vocab"`
	Context int `json:"context" toml:"context"` // the positions, and so the most tokens seen at once
	Width   int `json:"width" toml:"width"`     // a multiple of 8 and of Heads
	Hidden  int `json:"hidden" toml:"hidden"`   // the width inside a feed-forward block
	Layers  int `json:"layers" toml:"layers"`
	Heads   int `json:"heads" toml:"heads"`
	// Untied gives the output projection a matrix of its own, not the embedding's.
	Untied bool `json:"untied" toml:"untied"`
	// Dropout applies to the embeddings and to each block's output, but not to attention's weights.
	Dropout        float64 `json:"dropout" toml:"dropout"`
	LabelSmoothing float64 `json:"label_smoothing" toml:"label_smoothing"`
}

// mostContext is far above any model with learned positions.
const mostContext = 1 << 20

// Check returns an error if no model can have this shape.
func (c Config) Check() error {
	if c.Context < 1 || c.Context > mostContext {
		return fault.Input("the model's context is %d tokens, but must be 1 to %d", c.Context, mostContext)
	}
	return transformer.Config{
		Vocab: c.Vocab, Width: c.Width, Hidden: c.Hidden, Layers: c.Layers, Heads: c.Heads,
		Dropout: c.Dropout, LabelSmoothing: c.LabelSmoothing,
	}.Check()
}
