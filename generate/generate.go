// Package generate continues a text with a language model. It does not import the trainer. For token ids, or for a
// model of your own, use package decode.
package generate

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
	"strings"

	"github.com/espalier/espalier/internal/autoload"
	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/model"
	"github.com/espalier/espalier/nn/decode"
	"github.com/espalier/espalier/nn/family"
	"github.com/espalier/espalier/train/tokenizer"
)

// Options are the settings of a [Generator]. The zero value is useful.
type Options struct {
	// Context is how many tokens, of a prompt and what follows it, the cache holds. By default it is the model's, up to
	// 2,048. A longer text goes on from the later half.
	Context int
	// Batch is how many prompts [Generator.GenerateAll] continues at once; by default one. Each has a cache of its own.
	Batch       int
	MemoryLimit int64 // as in nn.Options
}

const (
	usualContext   = 2048
	usualMaxTokens = 100
)

// A Generator is a model on a device, with its tokenizer. It serves one goroutine at a time.
type Generator struct {
	// Sampling and MaxTokens, the most that are added to a prompt, start as the model's own files say, and may be changed
	// between texts. If MaxTokens is 0, the limit is what the model's max_length leaves, or else 100.
	Sampling  decode.Sampling
	MaxTokens int

	decoder   *decode.Generator
	tokenizer *tokenizer.Tokenizer
	ends      []int32
	maxLength int
	device    kernels.Device // nil unless it was opened for this generator
	start     int32
}

// Open loads whatever [model.Open] takes, onto a GPU if there is one and else the CPU. The caller must close the result.
func Open(name string, options Options) (*Generator, error) {
	g, dev, err := autoload.Load(name, func(dev kernels.Device, m *model.Model) (*Generator, error) { return New(dev, m, options) })
	if err == nil {
		g.device = dev
	}
	return g, err
}

// New is Open on a device of the caller's choice. The model may be closed as soon as New returns, and the device after
// the generator.
func New(dev kernels.Device, m *model.Model, options Options) (*Generator, error) {
	shape, err := m.Require(family.Generate)
	if err != nil {
		return nil, err
	}
	g, err := withoutDecoder(m)
	if err != nil {
		return nil, err
	}
	g.decoder, err = decode.NewGenerator(dev, m.Network.(decode.Model), m.Weights, decode.GeneratorOptions{
		Context: min(cmp.Or(options.Context, usualContext), shape.Context), Sequences: options.Batch, MemoryLimit: options.MemoryLimit,
	})
	if err != nil {
		return nil, err
	}
	return g, nil
}

// withoutDecoder returns a generator that has only the model's tokenizer and settings.
func withoutDecoder(m *model.Model) (*Generator, error) {
	own, err := m.Generation()
	if err != nil {
		return nil, err
	}
	if own.Beam > 1 {
		return nil, fault.Input("%s: not implemented for a language model: num_beams %d (only 1)", m.Path, own.Beam)
	}
	g := &Generator{Sampling: own.Sampling, MaxTokens: own.MaxNewTokens, maxLength: own.MaxLength, ends: own.Ends, start: own.Begin}
	if g.tokenizer, err = m.Tokenizer(); err != nil {
		return nil, err
	}
	// In training, a document follows the end of another.
	if end, ok := g.tokenizer.End(); ok {
		g.ends, g.start = append(g.ends, end), end
	}
	return g, nil
}

// ContextFor returns the least [Options.Context] that holds any of the prompts and maxTokens more, or the model's own context
// if that is less. A maxTokens of 0 stands for the default.
func ContextFor(m *model.Model, maxTokens int, prompts ...string) (int, error) {
	shape, err := m.Require(family.Generate)
	if err != nil {
		return 0, err
	}
	g, err := withoutDecoder(m)
	if err != nil {
		return 0, err
	}
	g.MaxTokens = cmp.Or(maxTokens, g.MaxTokens)
	most := 1
	for _, prompt := range prompts {
		tokens := len(g.Encode(prompt))
		most = max(most, tokens+max(g.limit(tokens), 1))
	}
	return min(most, shape.Context), nil
}

func (g *Generator) limit(prompt int) int {
	if g.MaxTokens == 0 && g.maxLength > 0 {
		return g.maxLength - prompt
	}
	return cmp.Or(g.MaxTokens, usualMaxTokens)
}

// Encode returns the tokens that the model reads for a prompt, with the start token if its tokenizer adds one. An
// empty prompt starts a new document.
func (g *Generator) Encode(prompt string) []int32 {
	tokens := g.tokenizer.Template(g.tokenizer.Encode(prompt))
	if len(tokens) == 0 && g.start >= 0 {
		return []int32{g.start}
	}
	return tokens
}

// Stream yields the text that follows a prompt, each character as soon as it is whole, until the model ends the text.
func (g *Generator) Stream(ctx context.Context, prompt string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		tokens := g.Encode(prompt)
		text, count := g.tokenizer.NewStream(tokens...), 0
		for token, err := range g.decoder.Generate(ctx, tokens, g.Sampling) {
			if err != nil {
				yield("", err)
				return
			}
			if slices.Contains(g.ends, token) {
				break
			}
			if !yield(text.Add(token), nil) {
				return
			}
			if count++; count >= g.limit(len(tokens)) {
				break
			}
		}
		yield(text.Flush(), nil)
	}
}

// Generate returns the whole text that follows a prompt.
func (g *Generator) Generate(ctx context.Context, prompt string) (string, error) {
	var whole strings.Builder
	for text, err := range g.Stream(ctx, prompt) {
		if err != nil {
			return "", err
		}
		whole.WriteString(text)
	}
	return whole.String(), nil
}

// GenerateAll yields the whole text that follows each prompt, in their order. With an [Options.Batch], that is several times
// as fast as one after the other. Prompt i draws its tokens with the seed plus i.
func (g *Generator) GenerateAll(ctx context.Context, prompts []string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		tokens, added, ended := make([][]int32, len(prompts)), make([][]int32, len(prompts)), make([]bool, len(prompts))
		for i, prompt := range prompts {
			tokens[i] = g.Encode(prompt)
		}
		next, wanted := 0, true
		err := g.decoder.GenerateAll(ctx, tokens, g.Sampling, func(i int, token int32) bool {
			ended[i] = slices.Contains(g.ends, token)
			if !ended[i] {
				added[i] = append(added[i], token)
				ended[i] = len(added[i]) >= g.limit(len(tokens[i]))
			}
			for ; wanted && next < len(prompts) && ended[next]; next++ {
				if wanted = yield(g.continuation(tokens[next], added[next]), nil); !wanted {
					stop()
				}
			}
			return !ended[i]
		})
		if err != nil && wanted {
			yield("", err)
		}
	}
}

// continuation returns the text of the tokens that follow a prompt's.
func (g *Generator) continuation(prompt, added []int32) string {
	var whole strings.Builder
	text := g.tokenizer.NewStream(prompt...)
	for _, token := range added {
		whole.WriteString(text.Add(token))
	}
	return whole.String() + text.Flush()
}

// Close frees the generator's memory, and the device if [Open] opened it.
func (g *Generator) Close() error {
	err := g.decoder.Close()
	if g.device != nil {
		err, g.device = errors.Join(err, g.device.Close()), nil
	}
	return err
}
