package train

import "github.com/espalier/espalier/internal/fault"

// Before step 1, epochs are counted until either of these is reached.
const (
	epochsCountedFirst = 64
	stepsCountedFirst  = 20_000
)

// An epochCounter finds how many steps a run's epochs make. Only shuffling an epoch tells how many batches it has,
// so the epochs of a long run are counted as it nears them, and the rest are taken to be like those.
type epochCounter struct {
	batches      func(epoch int) int
	epochs       int // 0 if the run's length is given in steps
	counted, sum int // the first epochs, and their batches
}

// PlannedSteps returns the length that a run on source starts with, from which its pruning schedule takes its
// defaults. For a run of very many Epochs it is an estimate, which the run corrects as it goes.
func (c Config) PlannedSteps(source Source) (int, error) {
	c, err := c.withDefaults()
	if err != nil {
		return 0, err
	}
	_, steps, err := c.countFirstEpochs(source)
	return steps, err
}

func (c Config) countFirstEpochs(source Source) (counter epochCounter, steps int, err error) {
	counter = epochCounter{epochs: c.Epochs, batches: func(epoch int) int {
		count, _ := source.Epoch(c.Seed, epoch, c.BatchTokens)
		return count
	}}
	err = counter.countNext() // which also finds a source that is empty
	if c.Epochs == 0 {
		return counter, c.Steps, err
	}
	for err == nil && counter.counted < min(c.Epochs, epochsCountedFirst) && counter.sum < stepsCountedFirst {
		err = counter.countNext()
	}
	return counter, counter.steps(), err
}

func (e *epochCounter) countNext() error {
	count := e.batches(e.counted)
	if count < 1 {
		return emptyEpoch(e.counted)
	}
	e.counted, e.sum = e.counted+1, e.sum+count
	return nil
}

// countPast counts on until the epochs make more than the given steps, or are all counted.
func (e *epochCounter) countPast(step int) (err error) {
	for err == nil && e.counted < e.epochs && e.sum <= step {
		err = e.countNext()
	}
	return err
}

func (e *epochCounter) steps() int {
	return e.sum + int(float64(max(e.epochs-e.counted, 0))*float64(e.sum)/float64(max(e.counted, 1)))
}

// checkLength refuses a run that would end before its pruning does.
func (t *Trainer) checkLength() error {
	end := t.pruner.End()
	if end <= max(t.config.Steps, t.state.Step) {
		return nil
	}
	if t.epochs.epochs > 0 { // The estimate may have been short.
		if err := t.epochs.countPast(end); err != nil || end <= t.epochs.sum {
			return err
		}
	}
	return fault.Input("the run's pruning ends at step %d, so it cannot be cut to %d steps", end, t.config.Steps)
}

// correctLength counts epochs ahead, so that a run of epochs knows its exact length before [Config.Cooldown] begins.
// If the estimate was too long and pruning was planned to end with it, the run goes on until pruning has ended.
func (t *Trainer) correctLength() error {
	e, s := &t.epochs, t.state
	if e.epochs == 0 {
		return nil
	}
	if e.counted < min(s.Epoch, e.epochs) { // A checkpoint tells how many steps the epochs before its own took.
		e.counted, e.sum = s.Epoch, s.Step-s.Batch
	}
	err := e.countPast(s.Step + 1 + t.config.Cooldown)
	t.config.Steps = max(e.steps(), t.pruner.End())
	return err
}

func emptyEpoch(epoch int) error { return fault.Input("the data has no batch for epoch %d", epoch+1) }
