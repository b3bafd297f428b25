package model

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/espalier/espalier/internal/archive"
	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/nn"
	"github.com/espalier/espalier/nn/safetensors"
	"github.com/espalier/espalier/prune"
)

// Scores supplies each matrix with the tensor of its name in a file, which is read again at every prune.
func Scores(ctx context.Context, path string) (prune.Source[float32], error) {
	return source(ctx, path, func(m *Model, p *nn.Parameter) ([]float32, error) {
		info, found := m.Weights.Lookup(p.Name())
		if !found {
			return nil, fault.Input("%s has no tensor of that name", path)
		}
		if err := checkShape(path, info, p); err != nil {
			return nil, err
		}
		return m.Weights.Float32s(p.Name())
	})
}

// Masks supplies each matrix with the first of these that a model has: its mask, a NAME_mask as PyTorch saves it, or
// a tensor of the matrix's own name. Zeros stand for pruned weights.
func Masks(ctx context.Context, name string) (prune.Source[bool], error) {
	return source(ctx, name, func(m *Model, p *nn.Parameter) ([]bool, error) {
		mask, err := archive.ReadMask(m.Weights, safetensors.Info{Name: p.Name(), Shape: p.Shape()})
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		} else if mask != nil {
			return mask.Bools(), nil
		}
		for _, tensor := range []string{p.Name() + archive.MaskSuffix, p.Name()} {
			if info, found := m.Weights.Lookup(tensor); found {
				if err := checkShape(name, info, p); err != nil {
					return nil, err
				}
				return m.Kept(tensor)
			}
		}
		return nil, nil
	})
}

// source opens the model again whenever a matrix is asked for a second time, so each prune sees the file as it is then.
// The last one is left to the garbage collector, so that nothing has to be closed when a run ends.
func source[T float32 | bool](ctx context.Context, name string, read func(*Model, *nn.Parameter) ([]T, error)) (prune.Source[T], error) {
	m, err := open(ctx, name, Options{})
	if err != nil {
		return prune.Source[T]{}, err
	}
	var guard sync.Mutex // The ranks of one process share a source.
	seen := map[string]bool{}
	return prune.Source[T]{Name: name, Read: func(p *nn.Parameter) ([]T, error) {
		guard.Lock()
		defer guard.Unlock()
		if seen[p.Name()] {
			again, err := open(context.WithoutCancel(ctx), name, Options{})
			if err = errors.Join(err, m.Close()); err != nil {
				return nil, err
			}
			m, seen = again, map[string]bool{}
		}
		seen[p.Name()] = true
		return read(m, p)
	}}, nil
}

func checkShape(path string, info safetensors.Info, p *nn.Parameter) error {
	if rows, cols := info.Matrix(); len(info.Shape) < 2 || !slices.Equal([]int{rows, cols}, p.Shape()) {
		return fault.Input("%s: %q has the shape %v, but the weights are %v", path, info.Name, info.Shape, p.Shape())
	}
	return nil
}
