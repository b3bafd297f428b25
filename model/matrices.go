package model

import (
	"slices"
	"strings"

	"github.com/espalier/espalier/internal/archive"
	"github.com/espalier/espalier/internal/bitmask"
	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/nn"
	"github.com/espalier/espalier/nn/safetensors"
	"github.com/espalier/espalier/prune"
)

// A role says when a matrix is pruned.
type role int

const (
	block   role = iota // by default
	outside             // an embedding, positions or an output head: only if it is included
	buffer              // only if it is included by its full name
)

// A matrix is a tensor of weights with two or more dimensions.
type matrix struct {
	safetensors.Info
	role          role
	copies        []string // other tensors that are tied to it
	input, output int      // axes
}

const unknownAxis = -1

func (x matrix) isOutsideBlocks() bool { return x.role != block }

// findMatrices lists the model's matrices, and their masks.
func (m *Model) findMatrices() error {
	if m.Network == nil {
		if err := m.guessMatrices(); err != nil {
			return err
		}
		return m.findMasks()
	}
	blocks := m.Network.Shape().Blocks
	for _, p := range m.Network.Parameters().All() {
		info, _ := m.Weights.Lookup(p.Name())
		if !slices.Equal(info.Shape, p.Shape()) || !info.DType.IsFloat() {
			return fault.Input("it has no tensor %q of floats in the shape %v, which its config calls for", p.Name(), p.Shape())
		}
		if x := (matrix{Info: info, role: outside, input: 1}); p.IsMatrix() {
			if matchesAny(blocks, p.Name()) {
				x.role = block
			}
			m.matrices = append(m.matrices, x)
		}
	}
	return m.findMasks()
}

func matchesAny(patterns []string, names ...string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return prune.Match(pattern, name) })
	})
}

// leastZeros is the share of a matrix that must be zero for it to count as pruned. Rounding to 16 bits leaves about
// a thousandth of that.
const leastZeros = 0.001

// findMasks gives each matrix that was pruned, but has no mask, that of its zeros.
//
// Some zeros were never pruned, and must stay free to learn: an embedding's rows for padding and for new tokens, and a
// matrix that starts as all zeros in a model that is otherwise dense.
func (m *Model) findMasks() error {
	var pruned, blank []matrix
	for _, x := range m.matrices {
		if _, masked := m.Weights.Lookup(nn.MaskPrefix + x.Name); masked || x.role == buffer {
			continue
		}
		mask, err := archive.NonZero(m.Weights, x.Name)
		if err != nil {
			return err
		}
		zeros := x.Elements() - mask.Count()
		for r := 0; x.role == outside && r < mask.Rows; r++ {
			if mask.Row(r).Count() == 0 {
				zeros -= int64(mask.Cols)
			}
		}
		if zeros == x.Elements() {
			blank = append(blank, x)
		} else if float64(zeros) >= leastZeros*float64(x.Elements()) {
			pruned = append(pruned, x)
		}
	}
	if len(pruned) == 0 {
		return nil
	}
	plain, masks := m.Weights, map[string]archive.MaskReader{}
	for _, x := range append(pruned, blank...) {
		masks[x.Name] = func() (*bitmask.Mask, error) { return archive.NonZero(plain, x.Name) }
	}
	var err error
	m.MasksFromZeros = len(masks)
	m.Weights, err = m.replaceMasks(masks, plain.Stored)
	return err
}

// replaceMasks returns the model's weights with other masks for some matrices and their copies. values gives the
// tensors of those.
func (m *Model) replaceMasks(masks map[string]archive.MaskReader, values func(name string) safetensors.Tensor) (*safetensors.File, error) {
	for _, x := range m.matrices {
		for _, name := range x.copies {
			masks[name] = masks[x.Name]
		}
	}
	var tensors []safetensors.Tensor
	for _, info := range m.Weights.Tensors() {
		if read := masks[info.Name]; read != nil {
			tensors = append(tensors, values(info.Name), archive.MaskTensor(info, read))
		} else if masks[strings.TrimPrefix(info.Name, nn.MaskPrefix)] == nil {
			tensors = append(tensors, m.Weights.Stored(info.Name))
		}
	}
	return m.Weights.Derive(tensors)
}

// Kept returns, row by row, which weights of a tensor are not pruned: by its mask, or if it has none by its zeros.
func (m *Model) Kept(name string) ([]bool, error) {
	mask, _, err := m.mask(name)
	if err != nil {
		return nil, err
	}
	return mask.Bools(), nil
}

func (m *Model) mask(name string) (mask *bitmask.Mask, stored bool, err error) {
	info, found := m.Weights.Lookup(name)
	if !found {
		return nil, false, fault.Input("%s has no tensor %q", m.Path, name)
	}
	if mask, err = archive.ReadMask(m.Weights, info); mask != nil || err != nil {
		return mask, true, err
	}
	mask, err = archive.NonZero(m.Weights, name)
	return mask, false, err
}

// maskOrFull returns a matrix's mask, or if it has none one that keeps every weight.
func (m *Model) maskOrFull(x matrix) (*bitmask.Mask, error) {
	mask, err := archive.ReadMask(m.Weights, x.Info)
	if mask == nil && err == nil {
		mask = bitmask.Full(x.Matrix())
	}
	return mask, err
}
