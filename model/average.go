package model

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/train/checkpoint"
)

// Average returns a model whose weights are the mean of the models', in which a pruned weight counts as zero. It has
// the masks of the one that was trained longest, and reads from all their files.
func Average(models ...*Model) (*Model, error) {
	var stored []*checkpoint.Model
	var names []string
	for _, m := range models {
		stored, names = append(stored, m.Model), append(names, m.names...)
	}
	mean, err := checkpoint.Mean(stored...)
	if err != nil {
		return nil, err
	}
	m, err := From(mean)
	if err != nil {
		return nil, err
	}
	m.names, m.keepsLayout = names, true
	return m, m.findMatrices()
}

// SameMasks reports whether two models have pruned the same weights.
func SameMasks(a, b *Model) (bool, error) {
	for _, x := range a.matrices {
		first, firstErr := a.maskOrFull(x)
		second, secondErr := b.maskOrFull(x)
		if err := errors.Join(firstErr, secondErr); err != nil || !bytes.Equal(first.Bits, second.Bits) {
			return false, err
		}
	}
	return true, nil
}

// LastCheckpoints lists, oldest first, up to count of a run's newest checkpoints that have the masks of its last. A
// checkpoint from before the end of pruning would only harm their mean.
func LastCheckpoints(ctx context.Context, dir string, count int) (paths []string, err error) {
	all, err := checkpoint.List(dir)
	if err != nil || len(all) == 0 {
		return nil, cmp.Or(err, fault.Input("%s holds no checkpoint", dir))
	}
	last, err := Open(ctx, all[len(all)-1], Options{})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, last.Close()) }()
	for _, path := range slices.Backward(all[max(0, len(all)-count):]) {
		m, err := Open(ctx, path, Options{})
		if err != nil {
			return nil, err
		}
		same, err := SameMasks(last, m)
		if err = errors.Join(err, m.Close()); err != nil || !same {
			return paths, err
		}
		paths = slices.Insert(paths, 0, path)
	}
	return paths, nil
}
