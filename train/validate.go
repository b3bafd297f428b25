package train

import (
	"fmt"
	"maps"
	"slices"

	"github.com/espalier/espalier/nn"
)

// A Scorer measures a model during training, by BLEU for one. It records the graphs that it needs on the
// run's session, which plans their memory, and returns what runs them at each validation. capacity is
// that of the run's own graphs: a scorer that keeps to it shrinks with them to fit the memory. It is
// called for each plan that is tried, and must allocate nothing on the device.
type Scorer func(session *nn.Session, capacity nn.Capacity) (score func() (float64, error), err error)

// validate measures the loss on the held-out data, and reports whether it is a new best.
func (t *Trainer) validate(m *Metrics) (improved bool, err error) {
	var total nn.LossTotal
	count, batch := t.config.Valid.Epoch(0, 0, t.config.BatchTokens)
	for index := range count {
		examples, err := batch(index)
		if err == nil {
			err = t.valid.graph.Run(examples)
		}
		if err != nil {
			return false, fmt.Errorf("validating: %w", err)
		}
		part, err := t.valid.loss.Take().Wait()
		if err != nil {
			return false, err
		}
		total = total.Add(part)
	}
	loss, nll := total.Mean(), total.NLL/float64(total.Tokens)
	m.ValidLoss, m.ValidNLL = &loss, &nll
	m.Scores = map[string]float64{}
	for _, name := range slices.Sorted(maps.Keys(t.scorers)) {
		if m.Scores[name], err = t.scorers[name](); err != nil {
			return false, fmt.Errorf("scoring %s: %w", name, err)
		}
	}

	b := &t.state.Best
	if improved = finite(loss) && (b.Step == 0 || loss < b.Loss); improved {
		b.Step, b.Loss, b.Since = m.Step, loss, 0
	} else if m.Step >= t.pruner.End() {
		b.Since++
	}
	return improved, nil
}

func (t *Trainer) outOfPatience() bool {
	return t.config.Patience > 0 && t.state.Best.Since >= t.config.Patience
}
