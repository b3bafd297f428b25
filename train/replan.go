package train

import (
	"errors"
	"os"

	"github.com/espalier/espalier/internal/archive"
	"github.com/espalier/espalier/nn/safetensors"
)

// replan has the ranks whose memory ran out go on with a smaller plan.
func (t *Trainer) replan(cause error) error {
	defer t.ranks.doing("planning its memory again")()
	t.notice("warning: step %d will be made again, in less memory: %v", t.state.Step+1, cause)
	var stored *archive.File
	var err error
	gatherErr := t.session.GatherState(func(tensors []safetensors.Tensor) {
		if t.ranks.refused != nil {
			stored, err = writeTemporary(t.header, tensors)
		}
	})
	if gatherErr != nil { // A temporary file that this cut short has been removed already.
		return gatherErr
	}
	if stored != nil {
		err = errors.Join(err, t.moveToSmallerPlan(stored), stored.Close())
	}
	if err := t.compareCopies("after planning again", t.ranks.shareFits(t.fit, err)); err != nil {
		return err
	}
	t.state.setSplits(t.ranks.splits)
	return nil
}

func writeTemporary(header archive.Header, tensors []safetensors.Tensor) (*archive.File, error) {
	file, err := os.CreateTemp("", temporaryName)
	if err != nil {
		return nil, err
	}
	return reopen(file, archive.Write(file, header, tensors))
}

// moveToSmallerPlan moves the run's state to a smaller plan, by way of a file, since there is no room for both.
func (t *Trainer) moveToSmallerPlan(stored *archive.File) error {
	if err := t.session.Close(); err != nil {
		return err
	}
	if err := t.fitter.lowerLimit(t.fit.Plan, t.ranks.refused); err != nil {
		return err
	}
	if err := t.allocate(split{}); err != nil {
		return err
	}
	return errors.Join(t.loadTeacher(), t.session.LoadState(stored.File))
}

const temporaryName = "espalier-state-*.safetensors"

// reopen turns a temporary file that has been written, with the given outcome, into an archive that is gone
// once it is closed.
func reopen(file *os.File, err error) (stored *archive.File, _ error) {
	if err = errors.Join(err, file.Close()); err == nil {
		stored, err = archive.Open(file.Name())
	}
	return stored, errors.Join(err, os.Remove(file.Name()))
}
