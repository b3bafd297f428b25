package safetensors

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"slices"

	"github.com/x448/float16"

	"github.com/espalier/espalier/internal/fault"
)

// chunkBytes is how much is converted at a time, so that a tensor is never in memory twice.
const chunkBytes = 1 << 18

// File is an open safetensors file, of which only the header is in memory. It is safe for
// concurrent use.
type File struct {
	header
	file   *os.File
	byName map[string]int
}

// Open reads the header at path and checks that the tensors fill the rest of the file exactly.
func Open(path string) (*File, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fault.Input("%w", err)
	}
	parsed, err := readFileHeader(file)
	if err != nil {
		return nil, errors.Join(fault.Input("%s: %w", path, err), file.Close())
	}
	byName := make(map[string]int, len(parsed.tensors))
	for i, tensor := range parsed.tensors {
		byName[tensor.Name] = i
	}
	return &File{header: parsed, file: file, byName: byName}, nil
}

func readFileHeader(file *os.File) (header, error) {
	status, err := file.Stat()
	switch {
	case err != nil:
		return header{}, err
	case status.IsDir():
		return header{}, errors.New("a directory, not a safetensors file")
	case !status.Mode().IsRegular():
		return header{}, errors.New("a pipe or device; safetensors must be read from a regular file")
	}
	return readHeader(file, status.Size())
}

// Close releases the file.
func (f *File) Close() error { return f.file.Close() }

// Metadata returns a copy of the header's free-form strings, or nil if it has none.
func (f *File) Metadata() map[string]string { return maps.Clone(f.metadata) }

// Tensors lists the tensors in the order of their data.
func (f *File) Tensors() []Info {
	list := make([]Info, len(f.tensors))
	for i, tensor := range f.tensors {
		list[i], _ = f.Lookup(tensor.Name)
	}
	return list
}

// Lookup describes the named tensor, and reports whether the file has it.
func (f *File) Lookup(name string) (Info, bool) {
	i, found := f.byName[name]
	if !found {
		return Info{}, false
	}
	info := f.tensors[i].Info
	info.Shape = slices.Clone(info.Shape)
	return info, true
}

// Reader gives access to the named tensor's bytes without loading them, unless they are derived.
func (f *File) Reader(name string) (*io.SectionReader, error) {
	i, found := f.byName[name]
	if !found {
		return nil, fault.Input("%s has no tensor %q", f.file.Name(), name)
	}
	if f.tensors[i].compute != nil {
		return f.tensors[i].computed()
	}
	return io.NewSectionReader(f.file, f.tensors[i].offset, f.tensors[i].Size), nil
}

// Bytes reads the named tensor as it is stored.
func (f *File) Bytes(name string) ([]byte, error) {
	reader, err := f.Reader(name)
	if err != nil {
		return nil, err
	}
	data := make([]byte, reader.Size())
	if err := f.fill(data, reader, name); err != nil {
		return nil, err
	}
	return data, nil
}

var toFloat32 = map[DType]func([]byte) float32{
	F64:  func(b []byte) float32 { return float32(math.Float64frombits(binary.LittleEndian.Uint64(b))) },
	F32:  func(b []byte) float32 { return math.Float32frombits(binary.LittleEndian.Uint32(b)) },
	F16:  func(b []byte) float32 { return float16.Frombits(binary.LittleEndian.Uint16(b)).Float32() },
	BF16: func(b []byte) float32 { return math.Float32frombits(uint32(binary.LittleEndian.Uint16(b)) << 16) },
}

// Float32s reads the named F32, F16, BF16 or F64 tensor. Only F64 values are rounded.
func (f *File) Float32s(name string) ([]float32, error) {
	reader, err := f.Reader(name)
	if err != nil {
		return nil, err
	}
	info, _ := f.Lookup(name)
	convert, isFloat := toFloat32[info.DType]
	if !isFloat {
		return nil, fault.Input("%s: tensor %q is %s, not F32, F16, BF16 or F64", f.file.Name(), name, info.DType)
	}
	width := int(elementBits[info.DType] / 8)
	values := make([]float32, info.Elements())
	buffer := make([]byte, min(info.Size, chunkBytes))
	for part := range slices.Chunk(values, chunkBytes/width) {
		if err := f.fill(buffer[:len(part)*width], reader, name); err != nil {
			return nil, err
		}
		for i := range part {
			part[i] = convert(buffer[i*width:])
		}
	}
	return values, nil
}

func (f *File) fill(buffer []byte, reader io.Reader, name string) error {
	if _, err := io.ReadFull(reader, buffer); err != nil {
		return fmt.Errorf("%s: reading tensor %q: %w", f.file.Name(), name, err)
	}
	return nil
}
