package model

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"slices"

	"github.com/espalier/espalier/internal/archive"
	"github.com/espalier/espalier/internal/element"
	"github.com/espalier/espalier/internal/output"
	"github.com/espalier/espalier/nn"
	"github.com/espalier/espalier/nn/family"
	"github.com/espalier/espalier/nn/safetensors"
)

// A folderLayout is how a model's tensors lay in the Hugging Face folder that it was read from.
type folderLayout struct {
	file    *safetensors.File
	tensors []folderTensor
}

// A folderTensor is a tensor of a Hugging Face folder, and those of [Model.Weights] that it holds.
type folderTensor struct {
	safetensors.Info
	parts      []string // joined along their outputs; none for a buffer
	transposed bool
}

// usualLayout lists the tensors of a network under the names that transformers gives them, with no type.
func usualLayout(f *family.Family, network family.Model) (layout []folderTensor) {
	var tensors []family.Tensor
	if f.Tensors != nil {
		tensors = f.Tensors(network)
	} else {
		for _, p := range network.Parameters().All() {
			tensors = append(tensors, family.Tensor{Name: p.Name(), Parts: []*nn.Parameter{p}})
		}
	}
	for _, t := range tensors {
		c := folderTensor{Info: safetensors.Info{Name: t.Name, Shape: t.Parts[0].Shape()}, transposed: t.Transposed}
		c.Shape[0] *= len(t.Parts)
		if t.Transposed {
			slices.Reverse(c.Shape)
		} else if t.Row {
			c.Shape = []int{1, c.Shape[0]}
		}
		for _, p := range t.Parts {
			c.parts = append(c.parts, p.Name())
		}
		layout = append(layout, c)
	}
	return layout
}

// An importer accounts for every tensor of a folder.
type importer struct {
	*family.Family
	file   *safetensors.File
	stored map[string]safetensors.Info // by today's name
	found  map[string]folderTensor     // by stored name
}

// importWeights makes a folder's tensors appear as the network's parameters.
func (m *Model) importWeights(f *family.Family, file *safetensors.File) error {
	file, pairMasks, err := resolvePairs(file)
	if err != nil {
		return err
	}
	in := importer{f, file, map[string]safetensors.Info{}, map[string]folderTensor{}}
	for _, info := range file.Tensors() {
		name := info.Name
		if slices.Contains(pairMasks, name) {
			continue // The weights have their zeros by now.
		} else if f.Rename != nil {
			name = f.Rename(m.Network, name)
		}
		if other, twice := in.stored[name]; twice {
			return fmt.Errorf("%s and %s are two names for one tensor", other.Name, info.Name)
		}
		in.stored[name] = info
	}
	copies, err := in.untie(m)
	if err != nil {
		return err
	}
	var tensors []safetensors.Tensor
	for _, c := range usualLayout(f, m.Network) {
		parts, err := in.take(c, m.Network.Parameters())
		if err != nil {
			return err
		}
		tensors = append(tensors, parts...)
	}
	heads, err := in.takeRest(copies)
	if err != nil {
		return err
	}
	m.folder = &folderLayout{file: file}
	sizes := map[safetensors.DType]int64{}
	for _, info := range file.Tensors() {
		if c, found := in.found[info.Name]; found {
			m.folder.tensors = append(m.folder.tensors, c)
		}
	}
	for _, t := range tensors {
		if sizes[t.DType] += t.Elements(); sizes[t.DType] > sizes[m.DType] {
			m.DType = t.DType
		}
	}
	m.Weights, err = file.Derive(append(tensors, heads...))
	return err
}

// untie returns, by name, the tensors that repeat another, each with that other's stored name. As in transformers,
// an output matrix that differs from the embedding is not tied to it, whatever the config says.
func (in importer) untie(m *Model) (copies map[string]string, err error) {
	copies = map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(in.Copies)) {
		repeat, hasRepeat := in.stored[name]
		original, hasOriginal := in.stored[in.Copies[name]]
		if !hasRepeat {
			continue
		}
		if !hasOriginal { // A file may hold tied weights under any one of their names.
			in.stored[in.Copies[name]], original = repeat, repeat
		}
		equal, err := sameTensor(in.file, repeat, original)
		if err != nil {
			return nil, err
		}
		if equal {
			copies[name] = original.Name
		} else if m.Network, err = Reconfigure(m.Network, map[string]any{"untied": true}); err != nil {
			return nil, err
		}
	}
	return copies, nil
}

// take returns the parameters that one tensor holds.
func (in importer) take(c folderTensor, set *nn.Parameters) (parts []safetensors.Tensor, err error) {
	stored, found := in.stored[c.Name]
	switch {
	case !found:
		return nil, fmt.Errorf("there is no tensor %s", c.Name)
	case !slices.Equal(stored.Shape, c.Shape):
		return nil, fmt.Errorf("%s has the shape %v, but %s calls for %v", stored.Name, stored.Shape, configFile, c.Shape)
	case !stored.DType.IsFloat():
		return nil, fmt.Errorf("%s is %s, and only F32, F16, BF16 and F64 weights are read", stored.Name, stored.DType)
	}
	delete(in.stored, c.Name)
	c.Info = stored
	in.found[stored.Name] = c
	for i, name := range c.parts {
		part := in.file.Stored(stored.Name)
		part.Name, part.Shape, part.Size = name, set.Find(name).Shape(), 0
		if len(c.parts) > 1 || c.transposed {
			part.Write = func(w io.Writer) error {
				data, err := in.file.Bytes(stored.Name)
				if err != nil {
					return err
				}
				if c.transposed {
					data = transpose(data, stored.Shape[0], stored.Shape[1])
				}
				size := len(data) / len(c.parts)
				return output.Bytes(data[i*size:][:size])(w)
			}
		}
		parts = append(parts, part)
	}
	return parts, nil
}

// takeRest accounts for the tensors that are no parameters, and returns those of unused heads.
func (in importer) takeRest(copies map[string]string) (heads []safetensors.Tensor, err error) {
	var unknown []string
	for _, name := range slices.Sorted(maps.Keys(in.stored)) {
		c := folderTensor{Info: in.stored[name]}
		switch {
		case copies[name] != "":
			c.parts = in.found[copies[name]].parts
		case in.Buffers != nil && in.Buffers.MatchString(name):
		case in.Heads != nil && in.Heads.MatchString(name):
			head := in.file.Stored(c.Name)
			head.Name, c.parts = name, []string{name}
			heads = append(heads, head)
		default:
			unknown = append(unknown, c.Name)
		}
		in.found[c.Name] = c
	}
	if len(unknown) > 0 {
		return nil, fmt.Errorf("the model of %s has no place for %s (%d such in all)", configFile, unknown[0], len(unknown))
	}
	return heads, nil
}

// join is the inverse of [importer.take]. The result has zeros for pruned weights.
func (c folderTensor) join(weights *safetensors.File, dtype safetensors.DType) safetensors.Tensor {
	joined := archive.Converted(weights, c.parts[0], dtype)
	joined.Name, joined.Shape, joined.Size = c.Name, c.Shape, 0
	if len(c.parts) == 1 && !c.transposed {
		return joined
	}
	joined.Write = func(w io.Writer) error {
		var data bytes.Buffer
		for _, name := range c.parts {
			if err := archive.Converted(weights, name, joined.DType).Write(&data); err != nil {
				return err
			}
		}
		if c.transposed {
			return output.Bytes(transpose(data.Bytes(), c.Shape[1], c.Shape[0]))(w)
		}
		return output.Bytes(data.Bytes())(w)
	}
	return joined
}

// transpose turns a matrix of floats of any type.
func transpose(data []byte, rows, cols int) []byte {
	switch len(data) / (rows * cols) {
	case 2:
		return transposeElements(element.View[uint16](data), rows, cols)
	case 4:
		return transposeElements(element.View[uint32](data), rows, cols)
	}
	return transposeElements(element.View[uint64](data), rows, cols)
}

func transposeElements[T element.Number](values []T, rows, cols int) []byte {
	const strip = 16 // rows, whose part of each new row fills a cache line
	turned := make([]T, len(values))
	for first := 0; first < rows; first += strip {
		for col := range cols {
			for row := first; row < min(first+strip, rows); row++ {
				turned[col*rows+row] = values[row*cols+col]
			}
		}
	}
	return element.Bytes(turned)
}

// sameTensor reports whether two tensors of a file have one type, shape and content.
func sameTensor(file *safetensors.File, a, b safetensors.Info) (bool, error) {
	if a.DType != b.DType || !slices.Equal(a.Shape, b.Shape) {
		return false, nil
	}
	next, stop := iter.Pull2(file.Rows(b.Name))
	defer stop()
	for first, firstErr := range file.Rows(a.Name) {
		second, secondErr, _ := next()
		if err := errors.Join(firstErr, secondErr); err != nil || !bytes.Equal(first, second) {
			return false, err
		}
	}
	return true, nil
}
