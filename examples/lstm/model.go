package main

import (
	"fmt"
	"math"

	"github.com/espalier/espalier/nn"
	"github.com/espalier/espalier/nn/decode"
	"github.com/espalier/espalier/train/tokenizer"
)

const labelSmoothing = 0.1

// A shape is the sizes of a model. It is saved with the weights.
type shape struct {
	Vocab   int     `json:"vocab"`
	Width   int     `json:"width"` // of embeddings and states; each direction of the encoder has half
	Layers  int     `json:"layers"`
	Dropout float64 `json:"dropout"`
}

// A model is an encoder and a decoder with attention, after Luong, Pham and Manning (2015). Each layer
// of the decoder starts from the final state of the encoder's. One table embeds both languages and
// scores the output.
type model struct {
	shape
	parameters               nn.Parameters
	embed                    nn.Embedding
	encoder, decoder         nn.LSTM
	encoderNorm, decoderNorm nn.LayerNorm
	query, combine, output   nn.Linear
}

func newModel(s shape) *model {
	m := &model{shape: s}
	set := &m.parameters
	if s.Width%2 != 0 || s.Layers < 1 {
		set.Fail(fmt.Errorf("the model has width %d and %d layers, but needs an even width and a layer", s.Width, s.Layers))
	}
	m.embed = nn.NewEmbedding(set, "embed", s.Vocab, s.Width)
	m.encoder = nn.NewLSTM(set, "encoder", nn.LSTMConfig{
		In: s.Width, Hidden: s.Width / 2, Layers: s.Layers, Dropout: s.Dropout, Bidirectional: true,
	})
	m.decoder = nn.NewLSTM(set, "decoder", nn.LSTMConfig{In: s.Width, Hidden: s.Width, Layers: s.Layers, Dropout: s.Dropout})
	m.encoderNorm, m.decoderNorm = nn.NewLayerNorm(set, "encoder_norm", s.Width), nn.NewLayerNorm(set, "decoder_norm", s.Width)
	m.query, m.combine = nn.NewLinear(set, "query", s.Width, s.Width), nn.NewLinear(set, "combine", 2*s.Width, s.Width)
	m.output = nn.Linear{Weight: m.embed.Table, Bias: set.Vector("output_bias", s.Vocab, nn.Constant(0))}
	return m
}

func (m *model) Parameters() *nn.Parameters { return &m.parameters }

// Describe keeps a run from resuming with another shape.
func (m *model) Describe() (kind string, config any) { return "lstm", m.shape }

// Loss is what the trainer needs: the cross-entropy of the whole target, given the source.
func (m *model) Loss(g *nn.Graph) *nn.Loss {
	memory, summary := m.read(m.encoder, m.encoderNorm, g.Tokens("source"), nil)
	target := g.Tokens("target")
	x, _ := m.read(m.decoder, m.decoderNorm, target.Shifted(tokenizer.BOS), summary)
	return m.output.CrossEntropy(m.consult(nn.Attend, x, memory), target, labelSmoothing)
}

// Next is what the translator needs: the same model, a token at a time.
func (m *model) Next(f *decode.Frame) (nn.Value, nn.Linear) {
	memory, summary := m.read(m.encoder, m.encoderNorm, f.Source, nil)
	states := make([]nn.LSTMState, m.Layers)
	keepHidden, keepCell := make([]func(nn.Value), m.Layers), make([]func(nn.Value), m.Layers)
	for layer, first := range summary {
		states[layer].Hidden, keepHidden[layer] = f.Carry(first.Hidden)
		states[layer].Cell, keepCell[layer] = f.Carry(first.Cell)
	}
	x, states := m.read(m.decoder, m.decoderNorm, f.Previous, states)
	for layer, next := range states {
		keepHidden[layer](next.Hidden)
		keepCell[layer](next.Cell)
	}
	return m.consult(f.AttendToSource, x, memory), m.output
}

// read runs an LSTM over tokens. Adding their embeddings to its output, and normalising the sum, lets
// attention find words from the first steps on.
func (m *model) read(lstm nn.LSTM, norm nn.LayerNorm, tokens nn.Tokens, start []nn.LSTMState) (nn.Value, []nn.LSTMState) {
	x := nn.Dropout(nn.Scale(m.embed.Apply(tokens), math.Sqrt(float64(m.Width))), m.Dropout)
	y, final := lstm.Apply(x, start)
	return norm.Apply(nn.Add(y, x)), final
}

// consult joins the decoder's output with what it attends to in the source.
func (m *model) consult(attend func(queries, keys, values nn.Value, heads int) nn.Value, x, memory nn.Value) nn.Value {
	context := attend(m.query.Apply(x), memory, memory, 1)
	return nn.Dropout(nn.Tanh(m.combine.Apply(nn.Concatenate(x, context))), m.Dropout)
}
