package main

import "github.com/espalier/espalier/nn"

// A shape is the sizes of a model, and what it starts from. It is saved with the weights.
type shape struct {
	Words   int     `json:"words"`
	Width   int     `json:"width"` // of a word's vector
	Filters int     `json:"filters"`
	Window  int     `json:"window"`
	Labels  int     `json:"labels"`
	Dropout float64 `json:"dropout"`
	Frozen  bool    `json:"frozen"`
	Vectors uint32  `json:"vectors"` // the checksum of the pretrained ones, if any
}

// A model is a convolution with one attention for each label, after Mullenbach and others (2018).
type model struct {
	shape
	parameters  nn.Parameters
	embed       nn.Embedding
	convolution nn.Convolution
	attention   nn.LabelAttention
}

func newModel(s shape) *model {
	m := &model{shape: s}
	set := &m.parameters
	m.embed = nn.NewEmbedding(set, "embed", s.Words, s.Width)
	if s.Frozen {
		m.embed.Table.Freeze()
	}
	m.convolution = nn.NewConvolution(set, "convolution", s.Width, s.Filters, s.Window)
	m.attention = nn.NewLabelAttention(set, "attention", s.Filters, s.Labels)
	return m
}

func (m *model) Parameters() *nn.Parameters { return &m.parameters }

// Describe keeps a run from resuming with another shape.
func (m *model) Describe() (kind string, config any) { return "labels", m.shape }

// features has a row for each word of each document.
func (m *model) features(g *nn.Graph) nn.Value {
	return g.Layer("convolution", func() nn.Value {
		return nn.Tanh(m.convolution.Apply(nn.Dropout(m.embed.Apply(g.Tokens("words")), m.Dropout)))
	})
}

// logits has a row for each document, and a column for each label.
func (m *model) logits(g *nn.Graph) nn.Value { return m.attention.Apply(m.features(g)) }

// Loss is what the trainer needs: a document's loss is the sum over all labels.
func (m *model) Loss(g *nn.Graph) *nn.Loss {
	losses := nn.BinaryCrossEntropy(m.logits(g), g.Tokens("labels").MultiHot(m.Labels))
	return nn.NewLoss(nn.Sum(losses, nn.Columns))
}
