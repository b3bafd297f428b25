package safetensors

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"slices"
)

// Derive returns a file with f's metadata and other tensors, which are usually computed from f's: an
// expanded form of a compressed file, for one. Each time that a tensor is read, its Write function runs
// into memory. Closing either file closes both.
func (f *File) Derive(tensors []Tensor) (*File, error) {
	derived := &File{header: header{metadata: maps.Clone(f.metadata)}, file: f.file, byName: map[string]int{}}
	for i, tensor := range tensors {
		size, err := tensor.checkedSize()
		if err != nil {
			return nil, err
		}
		if _, listed := derived.byName[tensor.Name]; listed {
			return nil, fmt.Errorf("tensor %q is listed twice", tensor.Name)
		}
		tensor.Shape, tensor.Size = slices.Clone(tensor.Shape), size
		derived.byName[tensor.Name] = i
		derived.tensors = append(derived.tensors, placed{Info: tensor.Info, compute: tensor.Write})
	}
	return derived, nil
}

func (p placed) computed() (*io.SectionReader, error) {
	data := bytes.NewBuffer(make([]byte, 0, p.Size))
	if err := (Tensor{p.Info, p.compute}).writeTo(data, p.Size); err != nil {
		return nil, err
	}
	return io.NewSectionReader(bytes.NewReader(data.Bytes()), 0, p.Size), nil
}

// Stored returns a tensor of f as it is, for [Write] or [File.Derive] to copy. If f has none of that
// name, its Write function says so.
func (f *File) Stored(name string) Tensor {
	info, _ := f.Lookup(name)
	return Tensor{info, func(w io.Writer) error {
		reader, err := f.Reader(name)
		if err == nil {
			_, err = io.Copy(w, reader)
		}
		return err
	}}
}
