package model

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/nn"
	"github.com/espalier/espalier/nn/decode"
	"github.com/espalier/espalier/nn/family"
)

// An Evaluation is how well a model predicts a text.
type Evaluation struct {
	Perplexity float64 `json:"perplexity"`
	Loss       float64 `json:"nll_loss"` // in nats, for one token or label
	Tokens     int64   `json:"tokens"`   // or labels
	// These are only a language model's.
	Context     int     `json:"context,omitempty"`
	BitsPerByte float64 `json:"bits_per_byte,omitempty"`
	// Accuracy is only a classifier's.
	Accuracy *float64 `json:"accuracy,omitempty"`
}

// EvaluateOptions are the settings of [Evaluate]. The zero value is useful.
type EvaluateOptions struct {
	// DataOptions has by default the model's own prefix, and windows of its context, up to 2,048 tokens.
	DataOptions
	MemoryLimit int64        // as in [nn.Options]
	OnNotice    func(string) // told what was read
}

// evalTokens is the size of a batch, which is enough for products to run at full speed, and the longest usual window.
const evalTokens = 2048

// Evaluate measures a model's loss on a text, without dropout or label smoothing.
func Evaluate(ctx context.Context, device kernels.Device, m *Model, text Data, options EvaluateOptions) (e Evaluation, err error) {
	shape, err := m.Shape()
	if err == nil {
		_, err = m.Require(shape.Task)
	}
	if err != nil {
		return e, err
	}
	reading := options.DataOptions
	if err := cmp.Or(text.Require(), text.Check(shape.Task, "--"), reading.Check(shape.Task), m.CheckContext(reading.Context)); err != nil {
		return e, err
	}
	if reading.Tokenizer, err = m.Tokenizer(); err != nil {
		return e, err
	}
	reading.Context, reading.Prefix, reading.Labels = cmp.Or(reading.Context, min(shape.Context, evalTokens)), cmp.Or(reading.Prefix, m.Prefix), shape.Labels
	dataset, err := text.Load(shape, reading)
	if err != nil {
		return e, err
	}
	defer func() { err = errors.Join(err, dataset.Source.Close()) }()
	if options.OnNotice != nil {
		options.OnNotice("text: " + dataset.Report)
	}
	measure := m.measureLoss
	if shape.Task == family.Classify {
		measure = m.measureLabels
	}
	if e, err = measure(ctx, device, dataset, options.MemoryLimit); err != nil {
		return e, err
	}
	e.Perplexity = math.Exp(e.Loss)
	if math.IsNaN(e.Perplexity) || math.IsInf(e.Perplexity, 0) {
		return e, fmt.Errorf("the loss is %v: the model's weights are damaged, or its training diverged", e.Loss)
	}
	if shape.Task == family.Generate {
		e.Context, e.BitsPerByte = reading.Context, e.Loss*float64(e.Tokens)/math.Ln2/float64(dataset.Bytes)
	}
	return e, nil
}

// eachBatch calls visit for all of a dataset, until ctx ends.
func (d *Dataset) eachBatch(ctx context.Context, visit func([]nn.Example) error) error {
	count, batch := d.Source.Epoch(0, 0, evalTokens)
	for index := range count {
		examples, err := batch(index)
		if err = cmp.Or(err, ctx.Err()); err == nil {
			err = visit(examples)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (m *Model) measureLoss(ctx context.Context, device kernels.Device, d *Dataset, limit int64) (e Evaluation, err error) {
	var graph *nn.Graph
	var loss *nn.Loss
	least := slices.Min(slices.Collect(maps.Values(d.Source.Longest())))
	session, err := nn.StartLargest(device, m.Network.Parameters(), m.Weights, nn.Options{MemoryLimit: limit}, evalTokens, least,
		func(session *nn.Session, rows int) {
			capacity := nn.Capacity{Examples: evalTokens, Inputs: map[string]nn.Extent{}}
			for name, longest := range d.Source.Longest() {
				capacity.Inputs[name] = nn.Extent{Rows: max(rows, longest), Longest: longest}
			}
			graph = session.Graph(nn.GraphOptions{Name: "evaluation", Capacity: capacity})
			loss = m.Network.Loss(graph)
		})
	if err != nil {
		return e, err
	}
	var total nn.LossTotal
	err = d.eachBatch(ctx, func(examples []nn.Example) error {
		if err := graph.Run(examples); err != nil {
			return err
		}
		part, err := loss.Take().Wait()
		total = total.Add(part)
		return err
	})
	return Evaluation{Tokens: total.Tokens, Loss: total.NLL / float64(total.Tokens)}, errors.Join(err, session.Close())
}

func (m *Model) measureLabels(ctx context.Context, device kernels.Device, d *Dataset, limit int64) (e Evaluation, err error) {
	classifier, err := decode.NewClassifier(device, m.Network.(family.Classifier), m.Weights, d.Source.Longest()["input"], limit)
	if err != nil {
		return e, err
	}
	right := 0.0
	err = d.eachBatch(ctx, func(examples []nn.Example) error {
		var texts [][]int32
		for _, example := range examples {
			texts = append(texts, example.Tokens["input"])
		}
		all, err := classifier.LogProbabilities(ctx, texts)
		for i, scores := range all {
			label := int(examples[i].Tokens["label"][0])
			e.Tokens, e.Loss = e.Tokens+1, e.Loss-scores[label]
			if slices.Index(scores, slices.Max(scores)) == label {
				right++
			}
		}
		return err
	})
	e.Loss, e.Accuracy = e.Loss/float64(e.Tokens), new(right/float64(e.Tokens))
	return e, errors.Join(err, classifier.Close())
}
