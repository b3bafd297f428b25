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
	defer t.ranks.doing("validating")()
	total, err := t.validationLoss()
	if total, err = t.ranks.sumLosses(total, 0, &t.saved, err); err != nil {
		return false, err
	}
	loss, nll := total.Mean(), total.NLL/float64(total.Tokens)
	m.ValidLoss, m.ValidNLL = &loss, &nll
	scores, err := t.score()
	scores, err = fromLeader(t.ranks, scores, err)
	m.Scores = map[string]float64{}
	for name, score := range scores {
		m.Scores[name] = score.value()
	}
	if err != nil {
		return false, err
	}

	b := &t.state.Best
	if improved = finite(loss) && (b.Step == 0 || loss < b.Loss); improved {
		b.Step, b.Loss, b.Since = m.Step, loss, 0
	} else if m.Step >= t.pruner.End() {
		b.Since++
	}
	return improved, nil
}

// validationLoss runs this rank's part of each batch.
func (t *Trainer) validationLoss() (total nn.LossTotal, _ error) {
	count, batch := t.config.Valid.Epoch(0, 0, t.config.BatchTokens)
	for index := range count {
		examples, err := batch(index)
		if err == nil {
			err = t.valid.graph.Run(t.ranks.part(examples))
		}
		if err != nil {
			return total, fmt.Errorf("validating: %w", err)
		}
		part, err := t.valid.loss.Take().Wait()
		if err != nil {
			return total, err
		}
		total = total.Add(part)
	}
	return total, nil
}

// score runs the scorers, on rank 0 alone.
func (t *Trainer) score() (map[string]exactFloat, error) {
	if !t.ranks.leads() {
		return nil, nil
	}
	scores := map[string]exactFloat{}
	for _, name := range slices.Sorted(maps.Keys(t.scorers)) {
		score, err := t.scorers[name]()
		scores[name] = exact(score)
		if err != nil {
			return scores, fmt.Errorf("scoring %s: %w", name, err)
		}
	}
	return scores, nil
}

func (t *Trainer) outOfPatience() bool {
	return t.config.Patience > 0 && t.state.Best.Since >= t.config.Patience
}
