package gpt

import (
	"fmt"
	"math"

	"github.com/espalier/espalier/nn"
)

// Model is a language model's structure. Its weights live in an [nn.Session].
type Model struct {
	config           Config
	parameters       nn.Parameters
	embed, positions nn.Embedding
	layers           []layer
	norm             nn.LayerNorm
	output           nn.Linear
}

// A layer is causal self-attention and then a feed-forward block, each on a norm of the stream.
type layer struct {
	name              string
	own               nn.Projections
	ownOut, up, down  nn.Linear
	ownNorm, feedNorm nn.LayerNorm
}

// attention is how a layer sees earlier tokens: in its own input, or through a cache.
type attention func(layer int, queries, keys, values nn.Value) nn.Value

// New declares a model. A bad config is reported when a session is planned or started.
func New(config Config) *Model {
	m := &Model{config: config}
	set, width := &m.parameters, config.Width
	if err := config.Check(); err != nil {
		set.Fail(err)
		return m
	}
	// That is GPT-2's 0.02 at its width of 768. A narrower model learns slowly from so little.
	deviation := 0.02 * math.Sqrt(768/float64(width))
	matrix := func(name string, rows, cols int, scale float64) *nn.Parameter {
		return set.Matrix(name+".weight", rows, cols, nn.Normal(scale*deviation))
	}
	linear := func(name string, in, out int, scale float64) nn.Linear {
		return nn.Linear{Weight: matrix(name, out, in, scale), Bias: set.Vector(name+".bias", out, nn.Constant(0))}
	}
	m.embed.Table, m.positions.Table = matrix("embed", config.Vocab, width, 1), matrix("positions", config.Context, width, 1)
	if m.output.Weight = m.embed.Table; config.Untied {
		m.output.Weight = matrix("output", config.Vocab, width, 1)
	}
	// Every block adds to the stream, which should start no larger in a deeper model.
	residual := 1 / math.Sqrt(float64(2*config.Layers))
	for i := range config.Layers {
		name := fmt.Sprintf("decoder.%d", i)
		m.layers = append(m.layers, layer{
			name:     name,
			own:      nn.NewProjections(set, width, width, name+".own.q", name+".own.k", name+".own.v"),
			ownOut:   linear(name+".own.out", width, width, residual),
			up:       linear(name+".up", width, config.Hidden, 1),
			down:     linear(name+".down", config.Hidden, width, residual),
			ownNorm:  nn.NewLayerNorm(set, name+".norms.0", width),
			feedNorm: nn.NewLayerNorm(set, name+".norms.1", width),
		})
	}
	m.norm = nn.NewLayerNorm(set, "decoder_norm", width)
	return m
}

// Config returns the model's shape.
func (m *Model) Config() Config { return m.config }

// Describe returns the kind of model and its config, which a saved model records.
func (m *Model) Describe() (kind string, config any) { return Kind, m.config }

// Parameters returns the model's parameters.
func (m *Model) Parameters() *nn.Parameters { return &m.parameters }

// Loss records the cross-entropy of each token of "target", given "input" up to the same position.
func (m *Model) Loss(g *nn.Graph) *nn.Loss {
	if g.Err() != nil {
		return nil
	}
	return m.output.CrossEntropy(m.read(g, g.Tokens("input")), g.Tokens("target"), m.config.LabelSmoothing)
}

// Logits records the scores of the next token, after each token of input. Unlike [Model.Loss], it holds
// them all at once.
func (m *Model) Logits(g *nn.Graph, input nn.Tokens) nn.Value {
	if g.Err() != nil {
		return g.Values("logits", 1) // The session will not start, but the caller needs a value to go on with.
	}
	return m.output.Apply(m.read(g, input))
}

// read is state for whole sequences.
func (m *Model) read(g *nn.Graph, input nn.Tokens) nn.Value {
	return m.state(g, input, input.Positions(), func(_ int, queries, keys, values nn.Value) nn.Value {
		return nn.AttendCausally(queries, keys, values, m.config.Heads)
	})
}

// state records all that comes before the output projection.
func (m *Model) state(g *nn.Graph, tokens, positions nn.Tokens, attend attention) nn.Value {
	dropout := m.config.Dropout
	x := m.embed.AddTo(m.positions.Apply(positions), tokens, 1, dropout)
	for i, l := range m.layers {
		x = g.Layer(l.name, func() nn.Value {
			qkv := l.own.Apply(l.ownNorm.Apply(x))
			h := l.ownOut.AddTo(x, attend(i, qkv[0], qkv[1], qkv[2]), dropout)
			return l.down.AddTo(h, nn.GELU(l.up.Apply(l.feedNorm.Apply(h))), dropout)
		})
	}
	return m.norm.Apply(x)
}
