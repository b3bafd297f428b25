package train

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/internal/ranks"
	"github.com/espalier/espalier/nn"
)

// The functions here take a rank's own error so far, and return the one that all ranks agree on. On a
// single rank that is the same error.

// leads reports whether this is the rank that writes the run's files and tells the user.
func (t *Trainer) leads() bool { return t.world.Rank() == 0 }

// sharedSettings lists what must be the same on all ranks: what a resume checks, and all else that decides
// when they meet or how they update.
func (t *Trainer) sharedSettings() map[string]string {
	c, info := t.config, t.device.Info()
	all := map[string]string{
		"steps": fmt.Sprint(c.Steps), "steps between logs": fmt.Sprint(c.LogEvery), "steps between saves": fmt.Sprint(c.SaveEvery),
		"steps between validations": fmt.Sprint(c.ValidEvery), "patience": fmt.Sprint(c.Patience),
		"scorers": strings.Join(slices.Sorted(maps.Keys(c.Scorers)), " "),
		"device":  info.Kind, "precision": info.Precision.String(),
	}
	if info.Kind == "cpu" {
		all["kernels"] = info.Kernels // their width decides the order of the sum in the gradient's norm
	}
	if c.Valid != nil {
		all["validation data"] = c.Valid.Fingerprint()
	}
	maps.Copy(all, t.state.Settings)
	return all
}

// compareSettings refuses ranks whose settings or data differ from the first's.
func (t *Trainer) compareSettings(own error) error {
	if t.world.Size() == 1 {
		return own
	}
	all, err := ranks.Share(t.world, t.sharedSettings(), own)
	if err != nil {
		return err
	}
	var refusal error
	if changed := contrast("%s: %[3]s, but %[2]s on rank 0", all[0], all[t.world.Rank()]); len(changed) > 0 {
		refusal = fault.Input("the settings or data differ from rank 0's:\n  %s", strings.Join(changed, "\n  "))
	}
	return t.world.Agree(refusal)
}

// connect joins the ranks' devices, and returns the settings by which this rank plans its memory.
func (t *Trainer) connect() (config Config, err error) {
	if config = t.config; t.world.Size() == 1 {
		return config, nil
	}
	if t.group, err = t.world.Group(t.device); err != nil {
		return config, err
	}
	if config.MemoryLimit == 0 && t.device.Info().Kind != "cuda" {
		config.MemoryLimit, err = nn.MemoryLimit(t.device, 0)
		config.MemoryLimit = max(1, config.MemoryLimit/int64(t.world.Neighbours()))
	}
	// No rank allocates before all have seen what is free.
	return config, t.world.Agree(err)
}

// shareFits notes how each rank splits its part of an update.
func (t *Trainer) shareFits(own error) error {
	type told struct {
		Split split
		Words string
	}
	all, err := ranks.Share(t.world, told{split{t.fit.MicroBatches, t.fit.Recompute}, t.fit.String()}, own)
	if err != nil {
		return err
	}
	t.splits = nil
	for rank, fit := range all {
		if t.splits = append(t.splits, fit.Split); fit.Split != all[0].Split {
			t.notice("memory of rank %d: %s", rank, fit.Words)
		}
	}
	return nil
}

// compareCopies proves that every rank has the first's masks and weights, to the bit.
func (t *Trainer) compareCopies(when string, own error) error {
	if t.world.Size() == 1 {
		return own
	}
	type digest struct {
		Masks, Weights     uint64
		Step, Epoch, Batch int
	}
	mine := digest{Step: t.state.Step, Epoch: t.state.Epoch, Batch: t.state.Batch}
	if own == nil {
		mine.Masks, mine.Weights, own = t.session.Checksum()
	}
	all, err := ranks.Share(t.world, mine, own)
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
		if odd := dissenters(all, part.of); odd != nil {
			errs = append(errs, fmt.Errorf("%s, %s and rank 0 differ in their %s", when, t.world.Names(odd), part.name))
		}
	}
	return ranks.Agreed(errors.Join(errs...))
}

// dissenters lists the ranks that differ from the first in some respect.
func dissenters[T any, K comparable](all []T, respect func(T) K) (odd []int) {
	for rank, value := range all {
		if respect(value) != respect(all[0]) {
			odd = append(odd, rank)
		}
	}
	return odd
}

// abandon ends the other ranks for an error that they do not know of. Nothing may be shared between such an
// error and this call, since they are no longer at the same point as this one.
func (t *Trainer) abandon(err error) error {
	if err == nil || ranks.IsAgreed(err) {
		return err
	}
	return t.world.Abort(err)
}
