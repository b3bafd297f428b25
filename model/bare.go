package model

import (
	"errors"
	"io"
	"strings"

	"github.com/espalier/espalier/internal/archive"
	"github.com/espalier/espalier/internal/bitmask"
	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/nn/safetensors"
	"github.com/espalier/espalier/train/checkpoint"
)

// A bare file has tensors and nothing else. All that is known of them comes from their names and shapes.

func openBare(path string, file *safetensors.File) (*Model, error) {
	weights, _, err := resolvePairs(file)
	if err != nil {
		return nil, errors.Join(fault.Input("%s: %w", path, err), file.Close())
	}
	m := newModel(&checkpoint.Model{Path: path, Weights: weights})
	m.bare = file
	return m, nil
}

// resolvePairs replaces each NAME_orig and NAME_mask of torch.nn.utils.prune with the weights that they stand for
// and, for a matrix, a mask. It lists those masks.
func resolvePairs(file *safetensors.File) (_ *safetensors.File, masks []string, err error) {
	var tensors []safetensors.Tensor
	for _, info := range file.Tensors() {
		if _, isMask := pairOf(file, info.Name, archive.MaskSuffix); isMask {
			continue
		}
		name, isOriginal := pairOf(file, info.Name, archive.OriginalSuffix)
		if !isOriginal {
			tensors = append(tensors, file.Stored(info.Name))
			continue
		}
		weights, read, err := archive.ExpandPair(file, name)
		if err != nil {
			return nil, nil, err
		}
		tensors = append(tensors, weights)
		if len(info.Shape) >= 2 {
			mask := archive.MaskTensor(weights.Info, read)
			tensors, masks = append(tensors, mask), append(masks, mask.Name)
		}
	}
	resolved, err := file.Derive(tensors)
	return resolved, masks, err
}

// pairOf returns the name of the weights, if a tensor is the part of a pair that has the given ending.
func pairOf(file *safetensors.File, tensor, suffix string) (name string, paired bool) {
	name, paired = strings.CutSuffix(tensor, suffix)
	_, hasOriginal := file.Lookup(name + archive.OriginalSuffix)
	_, hasMask := file.Lookup(name + archive.MaskSuffix)
	_, hasPlain := file.Lookup(name)
	return name, paired && hasOriginal && hasMask && !hasPlain
}

// writeBare writes a model in the layout of the bare file that it came from.
func (m *Model) writeBare(w io.Writer) error {
	var tensors []safetensors.Tensor
	for _, info := range m.bare.Tensors() {
		tensor := m.bare.Stored(info.Name)
		name, isMask := pairOf(m.bare, info.Name, archive.MaskSuffix)
		if _, kept := m.Weights.Lookup(info.Name); kept {
			tensor = m.Weights.Stored(info.Name)
		} else if weights, _ := m.Weights.Lookup(name); isMask && len(info.Shape) >= 2 {
			tensor = archive.Indicator(info, func() (*bitmask.Mask, error) { return archive.ReadMask(m.Weights, weights) })
		}
		tensors = append(tensors, tensor)
	}
	return safetensors.WriteSigned(w, m.bare.Metadata(), tensors)
}
