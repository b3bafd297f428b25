package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/espalier/espalier/nn"
)

// placesShown is how many of a document's positions are printed for each label.
const placesShown = 3

// An explanation is what a model predicts for a document, and where it looked.
type explanation struct {
	Line   int          `json:"line"`
	Words  []string     `json:"words"`
	Labels []prediction `json:"labels"`
}

type prediction struct {
	Label       string    `json:"label"`
	Probability float32   `json:"probability"`
	Weights     []float32 `json:"weights"` // one for each word; they add up to 1
}

// weights gives the attention of the one label that is an example's "labels".
func (m *model) weights(session *nn.Session, capacity nn.Capacity) probe {
	g := session.Graph(nn.GraphOptions{Name: "attention weights", Capacity: capacity})
	return probe{g, m.attention.Weights(m.features(g), g.Tokens("labels")).Output()}
}

// explain covers the labels that are predicted for a document, or else the likeliest.
func (h heldOut) explain(index int, probabilities, weights probe) (explanation, error) {
	d, words := h.documents[index], h.examples[index].Tokens["words"]
	e := explanation{Line: d.line, Words: d.words()}
	all, err := probabilities.run(h.examples[index])
	if err != nil {
		return e, err
	}
	for rank, label := range highestFirst(all) {
		if rank > 0 && all[label] < threshold {
			break
		}
		attention, err := weights.run(nn.Example{Tokens: map[string][]int32{"words": words, "labels": {int32(label)}}})
		if err != nil {
			return e, err
		}
		e.Labels = append(e.Labels, prediction{h.labels[label], all[label], attention})
	}
	return e, nil
}

// print shows each label's heaviest positions, as the words in the convolution's window there.
func (e explanation) print(out io.Writer, window int) {
	for _, p := range e.Labels {
		var places []string
		for _, at := range highestFirst(p.Weights)[:min(placesShown, len(e.Words))] {
			seen := e.Words[max(at-(window-1)/2, 0):min(at+window/2+1, len(e.Words))]
			places = append(places, fmt.Sprintf("%.2f %q", p.Weights[at], strings.Join(seen, " ")))
		}
		fmt.Fprintf(out, "line %d, %q with probability %.2f: %s\n", e.Line, p.Label, p.Probability, strings.Join(places, ", "))
	}
}

// highestFirst returns the indexes of values.
func highestFirst(values []float32) []int {
	order := make([]int, len(values))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(values[b], values[a]) })
	return order
}
