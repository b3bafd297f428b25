package store

import (
	"cmp"
	"fmt"
	"io"
	"iter"
	"slices"

	"github.com/espalier/espalier/internal/bitmask"
	"github.com/espalier/espalier/internal/element"
	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/nn/safetensors"
)

// MaskPrefix goes before a matrix's name to name its mask in a file.
const MaskPrefix = "mask/"

// A File is stored tensors by name.
type File interface {
	Lookup(name string) (info safetensors.Info, found bool)
	Rows(name string) iter.Seq2[[]byte, error]
}

// FileTypes names each type as a file does.
var FileTypes = map[kernels.DType]safetensors.DType{
	kernels.Float32: safetensors.F32, kernels.BFloat16: safetensors.BF16, kernels.Float16: safetensors.F16,
	kernels.Int32: safetensors.I32, kernels.Int64: safetensors.I64, kernels.Byte: safetensors.U8, kernels.Bit: safetensors.U8,
}

// copyTo writes each row to w.
func copyTo(w io.Writer) Visitor {
	return func(_ int, row []byte) error {
		_, err := w.Write(row)
		return err
	}
}

// Whole returns p in one of its block's arrays for a file, as float32 and with every element.
func (p *Part) Whole(array Array) safetensors.Tensor {
	info := safetensors.Info{Name: array.Prefix + p.Name, DType: safetensors.F32, Shape: p.Shape()}
	return safetensors.Tensor{Info: info, Write: func(w io.Writer) error {
		values := make([]float32, p.Cols)
		return p.Read(array.Tensor, func(index int, row []byte) error {
			FileTypes[array.Tensor.DType].Decode(values, row)
			return copyTo(w)(index, element.Bytes(values))
		})
	}}
}

// Packed is Whole in the array's own type and, if any weight is pruned, with only the kept elements, as one row.
func (p *Part) Packed(array Array) safetensors.Tensor {
	info, read := safetensors.Info{Name: array.Prefix + p.Name, DType: FileTypes[array.Tensor.DType], Shape: p.Shape()}, p.Read
	if p.Kept < p.Size() {
		info.Shape, read = []int{int(p.Kept)}, p.readKept
	}
	return safetensors.Tensor{Info: info, Write: func(w io.Writer) error { return read(array.Tensor, copyTo(w)) }}
}

// maskInfo describes the mask of a matrix in a file.
func maskInfo(name string, rows, cols int) safetensors.Info {
	return safetensors.Info{Name: MaskPrefix + name, DType: safetensors.U8, Shape: []int{rows, bitmask.RowBytes(cols)}}
}

// MaskTensor returns the mask of a matrix for a file.
func (p *Part) MaskTensor() safetensors.Tensor {
	return safetensors.Tensor{Info: maskInfo(p.Name, p.Rows, p.Cols), Write: func(w io.Writer) error {
		mask, err := p.Mask()
		if err == nil {
			_, err = w.Write(mask.Bits)
		}
		return err
	}}
}

// checkTensor returns an error unless a file has a tensor that can be read into one of the given description.
func checkTensor(file File, want safetensors.Info) error {
	stored, ok := file.Lookup(want.Name)
	if !ok {
		return fault.Input("the file has no tensor %q", want.Name)
	}
	if !slices.Equal(stored.Shape, want.Shape) || stored.DType != want.DType && (!want.DType.IsFloat() || !stored.DType.IsFloat()) {
		return fault.Input("the file's %q is %s %v, but the model's is %s %v", want.Name, stored.DType, stored.Shape, want.DType, want.Shape)
	}
	return nil
}

// ReadMask returns the mask that a file has for a matrix, or one that keeps all if it has none.
func ReadMask(file File, name string, rows, cols int) (*bitmask.Mask, error) {
	info := maskInfo(name, rows, cols)
	if _, masked := file.Lookup(info.Name); !masked {
		return bitmask.Full(rows, cols), nil
	}
	if err := checkTensor(file, info); err != nil {
		return nil, err
	}
	bits := make([]byte, 0, info.Elements())
	for row, err := range file.Rows(info.Name) {
		if err != nil {
			return nil, fmt.Errorf("loading %q: %w", info.Name, err)
		}
		bits = append(bits, row...)
	}
	return bitmask.FromBytes(rows, cols, bits), nil
}

// Check returns an error unless [Part.Load] can read an array from a file.
func (p *Part) Check(file File, array Array) error {
	want := p.Whole(array).Info
	stored, _ := file.Lookup(want.Name)
	switch _, masked := file.Lookup(MaskPrefix + p.Name); {
	case p.Block.Matrix && masked && len(stored.Shape) == 1:
		mask, err := ReadMask(file, p.Name, p.Rows, p.Cols)
		if err != nil {
			return err
		}
		want.Shape = []int{int(mask.Count())}
	case !p.Block.Matrix && array.Prefix != "" && len(stored.Shape) == 2: // Version 1 stores the snapshot of a vector as one row.
		want.Shape = []int{1, p.Cols}
	}
	return checkTensor(file, want)
}

// Load reads p in one of its block's arrays from a file, which has it whole or packed, in any floating-point type. p must have
// its mask already, which for a packed tensor is the file's.
func (p *Part) Load(file File, array Array) error {
	name := array.Prefix + p.Name
	write := p.Write
	if stored, _ := file.Lookup(name); p.Block.Matrix && len(stored.Shape) == 1 {
		write = p.writeKept
		if stored.Elements() != p.Kept {
			return fault.Input("the file's %q has %d weights, but its mask now keeps %d", name, stored.Elements(), p.Kept)
		}
	}
	return loadTensor(file, name, array.Tensor.DType, func(fill Visitor) error { return write(array.Tensor, fill) })
}

// loadTensor calls write with a visitor that fills rows of any length with the elements of a stored tensor, in order.
func loadTensor(file File, name string, dtype kernels.DType, write func(fill Visitor) error) error {
	stored, _ := file.Lookup(name)
	next, stop := iter.Pull2(file.Rows(name))
	defer stop()
	from, to := stored.DType, FileTypes[dtype]
	var (
		data   []byte
		values []float32
	)
	err := write(func(_ int, row []byte) (err error) {
		for len(row) > 0 {
			if len(data) == 0 {
				var more bool
				if data, err, more = next(); err != nil || !more {
					return cmp.Or(err, io.ErrUnexpectedEOF)
				}
			}
			count := min(len(row)/to.Size(), len(data)/from.Size())
			if from == to {
				copy(row, data)
			} else {
				values = slices.Grow(values[:0], count)[:count]
				from.Decode(values, data)
				to.Encode(row, values)
			}
			row, data = row[count*to.Size():], data[count*from.Size():]
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("loading %q: %w", name, err)
	}
	return nil
}
