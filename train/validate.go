package train

import (
	"fmt"

	"github.com/espalier/espalier/nn"
)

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
