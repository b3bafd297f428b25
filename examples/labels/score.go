package main

import (
	"context"
	"maps"
	"slices"

	"github.com/espalier/espalier/nn"
	"github.com/espalier/espalier/train"
)

// threshold is the probability from which a label is predicted.
const threshold = 0.5

// A probe is a graph with one output. It takes one document at a time, so its capacity need only hold the
// longest, and no batch is ever split.
type probe struct {
	graph  *nn.Graph
	output nn.Output
}

func (m *model) probabilities(session *nn.Session, capacity nn.Capacity) probe {
	g := session.Graph(nn.GraphOptions{Name: "prediction", Capacity: capacity})
	return probe{g, nn.Sigmoid(m.logits(g)).Output()}
}

func (p probe) run(example nn.Example) ([]float32, error) {
	if err := p.graph.Run([]nn.Example{example}); err != nil {
		return nil, err
	}
	values, err := p.output.Read()
	if err != nil {
		return nil, err
	}
	return values.Float32s(), nil
}

// A heldOut is documents to score, and their examples.
type heldOut struct {
	documents []document
	examples  []nn.Example
	labels    []string // the model's
}

func (h heldOut) score(ctx context.Context, probabilities probe) (tally, error) {
	t := tally{}
	for i, example := range h.examples {
		all, err := probabilities.run(example)
		if err != nil {
			return nil, err
		}
		var predicted []string
		for label, probability := range all {
			if probability >= threshold {
				predicted = append(predicted, h.labels[label])
			}
		}
		t.add(h.documents[i].labels, predicted)
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
	}
	return t, nil
}

// microF1 measures the model at each validation, in the run's own memory.
func (h heldOut) microF1(m *model) train.Scorer {
	return func(session *nn.Session, capacity nn.Capacity) (func() (float64, error), error) {
		probabilities := m.probabilities(session, capacity)
		return func() (float64, error) {
			// The trainer stops between steps, so that it can save.
			t, err := h.score(context.Background(), probabilities)
			return t.micro(), err
		}, nil
	}
}

// A tally has the counts of each label that was true or predicted. One that the model lacks is thus missed.
type tally map[string]counts

type counts struct{ both, actual, predicted int }

func (c counts) f1() float64 { return 2 * float64(c.both) / float64(max(c.actual+c.predicted, 1)) }

func (t tally) add(actual, predicted []string) {
	for _, label := range actual {
		c := t[label]
		c.actual++
		t[label] = c
	}
	for _, label := range predicted {
		c := t[label]
		c.predicted++
		if slices.Contains(actual, label) {
			c.both++
		}
		t[label] = c
	}
}

// micro is the F1 of all labels' counts together.
func (t tally) micro() float64 {
	var sum counts
	for _, c := range t {
		sum = counts{sum.both + c.both, sum.actual + c.actual, sum.predicted + c.predicted}
	}
	return sum.f1()
}

// macro is the mean of the labels' F1.
func (t tally) macro() (mean float64) {
	for _, label := range slices.Sorted(maps.Keys(t)) {
		mean += t[label].f1() / float64(len(t))
	}
	return mean
}
