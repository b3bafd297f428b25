package train

import (
	"errors"
	"fmt"
	"strings"

	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/nn"
	"github.com/espalier/espalier/train/dist/ranks"
)

// compareSettings refuses ranks whose settings or data differ from the first's.
func (c *coordinator) compareSettings(settings map[string]string, own error) error {
	if c.world.Size() == 1 {
		return own
	}
	all, err := ranks.Share(c.world, settings, own)
	if err != nil {
		return err
	}
	var refusal error
	if changed := formatDifferences("%s: %[3]s, but %[2]s on rank 0", all[0], all[c.world.Rank()]); len(changed) > 0 {
		refusal = fault.Input("the settings or data differ from rank 0's:\n  %s", strings.Join(changed, "\n  "))
	}
	return c.world.Agree(refusal)
}

// connect joins the ranks' devices, and returns the memory limit by which this rank plans.
func (c *coordinator) connect(device kernels.Device, limit int64) (_ int64, err error) {
	if c.world.Size() == 1 {
		return limit, nil
	}
	if c.group, err = c.world.Group(device); err != nil {
		return limit, err
	}
	if limit == 0 && device.Info().Kind != "cuda" {
		limit, err = nn.MemoryLimit(device, 0)
		limit = max(1, limit/int64(c.world.Neighbours()))
	}
	// No rank allocates before all have seen what is free.
	return limit, c.world.Agree(err)
}

// shareFits notes how each rank splits its part of an update.
func (c *coordinator) shareFits(mine Fit, own error) error {
	type message struct {
		Split split
		Text  string
	}
	all, err := ranks.Share(c.world, message{split{mine.MicroBatches, mine.Recompute}, mine.String()}, own)
	if err != nil {
		return err
	}
	c.splits = nil
	for rank, fit := range all {
		c.splits = append(c.splits, fit.Split)
		if fit.Split != all[0].Split {
			c.notice("memory of rank %d: %s", rank, fit.Text)
		}
	}
	return nil
}

// compareCopies proves that every rank has the first's masks and weights, to the bit, and its place in the data.
func (c *coordinator) compareCopies(when string, session *nn.Session, at state, own error) error {
	if c.world.Size() == 1 {
		return own
	}
	type digest struct {
		Masks, Weights     uint64
		Step, Epoch, Batch int
	}
	mine := digest{Step: at.Step, Epoch: at.Epoch, Batch: at.Batch}
	if own == nil {
		mine.Masks, mine.Weights, own = session.Checksum()
	}
	all, err := ranks.Share(c.world, mine, own)
	if err != nil {
		return err
	}
	var errs []error
	for _, part := range []struct {
		name string
		of   func(digest) digest
	}{
		{"place in the data", func(d digest) digest { return digest{Step: d.Step, Epoch: d.Epoch, Batch: d.Batch} }},
		{"masks", func(d digest) digest { return digest{Masks: d.Masks} }},
		{"weights", func(d digest) digest { return digest{Weights: d.Weights} }},
	} {
		if mismatched := mismatchedRanks(all, part.of); mismatched != nil {
			errs = append(errs, fmt.Errorf("%s, %s and rank 0 differ in their %s", when, c.world.Names(mismatched), part.name))
		}
	}
	return ranks.Agreed(errors.Join(errs...))
}
