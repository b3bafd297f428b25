package archive

import (
	"bytes"
	"io"
	"math"
	"slices"

	"github.com/espalier/espalier/internal/bitmask"
	"github.com/espalier/espalier/internal/element"
	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/nn"
	"github.com/espalier/espalier/nn/safetensors"
)

// The functions here read and derive tensors a row at a time, so that none is ever whole in memory.

// The endings that torch.nn.utils.prune gives the names of a weight and its mask.
const (
	OriginalSuffix = "_orig"
	MaskSuffix     = "_mask"
)

// A MaskReader reads a mask when it is needed.
type MaskReader func() (*bitmask.Mask, error)

func maskInfo(weights safetensors.Info) safetensors.Info {
	rows, cols := weights.Matrix()
	return safetensors.Info{Name: nn.MaskPrefix + weights.Name, DType: safetensors.U8, Shape: []int{rows, bitmask.RowBytes(cols)}}
}

// MaskTensor is the mask of the given weights, as a file holds it.
func MaskTensor(weights safetensors.Info, read MaskReader) safetensors.Tensor {
	return safetensors.Tensor{Info: maskInfo(weights), Write: func(w io.Writer) error {
		mask, err := read()
		if err == nil {
			_, err = w.Write(mask.Bits)
		}
		return err
	}}
}

// ReadMask returns the mask that a file holds for the given weights, or nil if it has none.
func ReadMask(file *safetensors.File, weights safetensors.Info) (*bitmask.Mask, error) {
	want := maskInfo(weights)
	stored, masked := file.Lookup(want.Name)
	if !masked {
		return nil, nil
	}
	if stored.DType != want.DType || !slices.Equal(stored.Shape, want.Shape) {
		return nil, fault.Input("the mask of %q is %s %v, but one for the shape %v is U8 %v",
			weights.Name, stored.DType, stored.Shape, weights.Shape, want.Shape)
	}
	data, err := file.Bytes(stored.Name)
	if err != nil {
		return nil, err
	}
	rows, cols := weights.Matrix()
	return bitmask.FromBytes(rows, cols, data), nil
}

// NonZero returns the mask that keeps the elements of a tensor, of any type, that are not zero.
func NonZero(file *safetensors.File, name string) (*bitmask.Mask, error) {
	info, _ := file.Lookup(name)
	size := info.DType.Size()
	if size == 0 {
		return nil, fault.Input("%q is %s, which cannot be read as a mask", name, info.DType)
	}
	signed := info.DType[0] == 'F' || info.DType == safetensors.BF16
	scan := map[int]func(bitmask.Row, []byte, bool){1: nonZero[uint8], 2: nonZero[uint16], 4: nonZero[uint32], 8: nonZero[uint64]}[size]
	mask, r := bitmask.New(info.Matrix()), 0
	for row, err := range file.Rows(name) {
		if err != nil {
			return nil, err
		}
		scan(mask.Row(r), row, signed)
		r++
	}
	return mask, nil
}

func nonZero[T uint8 | uint16 | uint32 | uint64](kept bitmask.Row, row []byte, signed bool) {
	magnitude := ^T(0)
	if signed {
		magnitude >>= 1 // −0 is zero.
	}
	for c, value := range element.View[T](row) {
		kept[c>>3] |= byte(min(value&magnitude, 1)) << (c & 7)
	}
}

// mapRows is a tensor whose rows are made from those of a stored one, with its mask if read gives one.
func mapRows(
	info safetensors.Info, file *safetensors.File, stored string, read MaskReader, convert func(row []byte, kept bitmask.Row) ([]byte, error),
) safetensors.Tensor {
	info.Size = 0
	return safetensors.Tensor{Info: info, Write: func(w io.Writer) error {
		mask, err := read()
		if err != nil {
			return err
		}
		r := 0
		for row, err := range file.Rows(stored) {
			var kept bitmask.Row
			if mask != nil {
				kept = mask.Row(r)
			}
			r++
			if err == nil {
				row, err = convert(row, kept)
			}
			if err == nil {
				_, err = w.Write(row)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}}
}

// Masked is a stored tensor with zeros where the mask has them. All else keeps its bits.
func Masked(file *safetensors.File, name string, read MaskReader) safetensors.Tensor {
	info, _ := file.Lookup(name)
	return mapRows(info, file, name, read, func(row []byte, kept bitmask.Row) ([]byte, error) {
		clearPruned(row, kept, info.DType.Size())
		return row, nil
	})
}

func clearPruned(row []byte, kept bitmask.Row, size int) {
	if kept != nil && int(kept.Count())*size < len(row) {
		kept.Spread(row, bytes.Clone(kept.Squeeze(row, size)), size)
	}
}

// Converted is a stored tensor in another floating-point type, with zeros where the file's mask has them. A
// tensor of any other type stays as it is, and so does the type if dtype is empty.
func Converted(file *safetensors.File, name string, dtype safetensors.DType) safetensors.Tensor {
	return converted(file, name, dtype, false)
}

// converted has only the kept elements of each row if packs is set, for which there must be a mask.
func converted(file *safetensors.File, name string, dtype safetensors.DType, packs bool) safetensors.Tensor {
	stored, _ := file.Lookup(name)
	if !stored.DType.IsFloat() {
		return file.Stored(name)
	}
	info := stored
	if dtype != "" {
		info.DType = dtype
	}
	read := func() (*bitmask.Mask, error) { return ReadMask(file, stored) }
	return mapRows(info, file, name, read, func(row []byte, kept bitmask.Row) ([]byte, error) {
		if packs {
			row = kept.Squeeze(row, stored.DType.Size())
		} else {
			clearPruned(row, kept, stored.DType.Size())
		}
		if info.DType == stored.DType || len(row) == 0 {
			return row, nil
		}
		values := make([]float32, len(row)/stored.DType.Size())
		stored.DType.Decode(values, row)
		const float16Overflow = 65520 // the least that rounds to infinity
		if largest := max(slices.Max(values), -slices.Min(values)); dtype == safetensors.F16 && largest >= float16Overflow && largest <= math.MaxFloat32 {
			return nil, fault.Input("it holds %v, which is too large for float16: give --precision bf16 or fp32", largest)
		}
		row = make([]byte, len(values)*dtype.Size())
		dtype.Encode(row, values)
		return row, nil
	})
}

// Indicator is a tensor of the given description, with one where the mask keeps a weight and zero elsewhere.
func Indicator(info safetensors.Info, read MaskReader) safetensors.Tensor {
	one := make([]byte, info.DType.Size())
	if info.DType.IsFloat() {
		info.DType.Encode(one, []float32{1})
	} else {
		one[0] = 1
	}
	return spread(info, read, func() (io.Reader, error) { return repeated(one), nil })
}

// repeated reads as copies of one element without end, if it is read in whole elements.
type repeated []byte

func (r repeated) Read(data []byte) (int, error) {
	for at := 0; at < len(data); at += len(r) {
		copy(data[at:], r)
	}
	return len(data), nil
}

// spread is a tensor of zeros, with the values that lie end to end in a reader where its mask keeps them.
func spread(info safetensors.Info, read MaskReader, open func() (io.Reader, error)) safetensors.Tensor {
	info.Size = 0
	return safetensors.Tensor{Info: info, Write: func(w io.Writer) error {
		mask, err := read()
		if err != nil {
			return err
		}
		source, err := open()
		size := info.DType.Size()
		values, row := make([]byte, mask.Cols*size), make([]byte, mask.Cols*size)
		for r := 0; r < mask.Rows && err == nil; r++ {
			kept := values[:int(mask.Row(r).Count())*size]
			if _, err := io.ReadFull(source, kept); err != nil {
				return err
			}
			mask.Row(r).Spread(row, kept, size)
			_, err = w.Write(row)
		}
		return err
	}}
}
