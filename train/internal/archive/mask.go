package archive

import (
	"math/bits"
	"slices"

	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/nn"
	"github.com/espalier/espalier/nn/safetensors"
)

// A Mask says which weights of a matrix are kept, in the layout that [nn.MaskPrefix] describes.
type Mask struct {
	rows, columns int
	bits          []byte
}

func maskInfo(name string, shape []int) safetensors.Info {
	return safetensors.Info{Name: nn.MaskPrefix + name, DType: safetensors.U8, Shape: []int{shape[0], (shape[1] + 7) / 8}}
}

// ReadMask returns the mask of a tensor of the given shape, or nil if the file has none.
func ReadMask(file *safetensors.File, name string, shape []int) (*Mask, error) {
	stored, masked := file.Lookup(nn.MaskPrefix + name)
	if !masked {
		return nil, nil
	}
	if len(shape) != 2 || stored.DType != safetensors.U8 || !slices.Equal(stored.Shape, maskInfo(name, shape).Shape) {
		return nil, fault.Input("the mask of %q is %s %v, which does not suit the shape %v", name, stored.DType, stored.Shape, shape)
	}
	data, err := file.Bytes(stored.Name)
	return &Mask{shape[0], shape[1], data}, err
}

// newMask makes the mask that keeps the weights of whose flat index kept holds.
func newMask(shape []int, kept func(index int) bool) *Mask {
	m := &Mask{rows: shape[0], columns: shape[1]}
	m.bits = make([]byte, m.rows*m.rowBytes())
	for row := range m.rows {
		for column := range m.columns {
			if kept(row*m.columns + column) {
				m.bits[row*m.rowBytes()+column/8] |= 1 << (column % 8)
			}
		}
	}
	return m
}

func (m *Mask) rowBytes() int { return (m.columns + 7) / 8 }

// Kept yields the flat index of each kept weight, in order. Bits past the end of a row do not count.
func (m *Mask) Kept(yield func(index int) bool) {
	for row := range m.rows {
		for at, set := range m.bits[row*m.rowBytes():][:m.rowBytes()] {
			for ; set != 0; set &= set - 1 {
				if column := 8*at + bits.TrailingZeros8(set); column < m.columns && !yield(row*m.columns+column) {
					return
				}
			}
		}
	}
}

func (m *Mask) count() (kept int) {
	for range m.Kept {
		kept++
	}
	return kept
}

// Applied returns values with zeros for those that are pruned. A nil mask prunes none.
func (m *Mask) Applied(values []float32) []float32 {
	if m == nil {
		return values
	}
	applied := make([]float32, len(values))
	for index := range m.Kept {
		applied[index] = values[index]
	}
	return applied
}
