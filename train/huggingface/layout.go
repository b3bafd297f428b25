package huggingface

import (
	"fmt"
	"slices"

	"github.com/espalier/espalier/nn"
	"github.com/espalier/espalier/nn/gpt"
)

const (
	bodyPrefix = "transformer." // which a model saved without its head leaves out
	headName   = "lm_head.weight"
	embedName  = bodyPrefix + "wte.weight"
)

// A counterpart is a tensor of transformers' GPT-2, and the parameters of ours that it holds.
type counterpart struct {
	name  string
	parts []*nn.Parameter // of one shape, and joined along their outputs
	// transposed marks the matrix of a Conv1D layer, which is [in, out].
	transposed bool
}

// layout lists all the tensors of a model.
func layout(config gpt.Config) (all []counterpart) {
	set := gpt.New(config).Parameters()
	add := func(theirs string, transposed bool, ours ...string) {
		c := counterpart{name: theirs, transposed: transposed}
		for _, name := range ours {
			c.parts = append(c.parts, set.Find(name))
		}
		all = append(all, c)
	}
	module := func(theirs string, transposed bool, prefix string, ours ...string) {
		for _, kind := range []string{".weight", ".bias"} {
			var names []string
			for _, name := range ours {
				names = append(names, prefix+name+kind)
			}
			add(bodyPrefix+theirs+kind, transposed && kind == ".weight", names...)
		}
	}
	add(embedName, false, "embed.weight")
	add(bodyPrefix+"wpe.weight", false, "positions.weight")
	for i := range config.Layers {
		theirs, ours := fmt.Sprintf("h.%d.", i), fmt.Sprintf("decoder.%d.", i)
		module(theirs+"ln_1", false, ours, "norms.0")
		module(theirs+"attn.c_attn", true, ours, "own.q", "own.k", "own.v")
		module(theirs+"attn.c_proj", true, ours, "own.out")
		module(theirs+"ln_2", false, ours, "norms.1")
		module(theirs+"mlp.c_fc", true, ours, "up")
		module(theirs+"mlp.c_proj", true, ours, "down")
	}
	module("ln_f", false, "", "decoder_norm")
	if config.Untied {
		add(headName, false, "output.weight")
	}
	return all
}

// shape is the tensor's in transformers.
func (c counterpart) shape() []int {
	shape := c.parts[0].Shape()
	if shape[0] *= len(c.parts); c.transposed {
		slices.Reverse(shape)
	}
	return shape
}

// transpose returns the transpose of a matrix with the given number of columns.
func transpose(values []float32, cols int) []float32 {
	const strip = 16 // rows, whose part of each new row fills a cache line
	rows, turned := len(values)/cols, make([]float32, len(values))
	for first := 0; first < rows; first += strip {
		for col := range cols {
			for row := first; row < min(first+strip, rows); row++ {
				turned[col*rows+row] = values[row*cols+col]
			}
		}
	}
	return turned
}
