package kerneltest

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/espalier/espalier/kernels"
)

// operands lists the tensors of the round's ops, each named with its op.
func (b *builder) operands() []kernels.Operand {
	var all []kernels.Operand
	for _, op := range b.ops {
		for _, operand := range kernels.Operands(op) {
			operand.Name = op.Name() + "." + operand.Name
			all = append(all, operand)
		}
	}
	return all
}

// opaqueExtents lists the memory whose content only the device understands.
func (b *builder) opaqueExtents() []extent {
	extents := []extent{extentOf(b.scratch)}
	for _, w := range b.packed {
		extents = append(extents, extentOf(w.Packed))
	}
	return extents
}

// rowExtent is the bytes of a row that hold elements: not its padding.
func rowExtent(t kernels.Tensor, r int) extent {
	e := extentOf(t.RowRange(r, 1))
	if t.DType != kernels.Bit {
		e.end = e.start + int64(t.Cols*t.DType.Bits()/8)
	}
	return e
}

// checkUntouched finds the first byte that changed although no op may write it. packed is the
// buffer's content just before the ops, and got just after.
func (b *builder) checkUntouched(packed, got []byte) error {
	allowed := slices.Clone(b.image)
	for _, e := range b.opaqueExtents() {
		copy(e.of(allowed), e.of(packed))
	}
	writable := []extent{extentOf(b.scratch)}
	for _, operand := range b.operands() {
		if operand.Access&kernels.Writes != 0 {
			for r := range operand.Tensor.Rows {
				writable = append(writable, rowExtent(*operand.Tensor, r))
			}
		}
	}
	for _, e := range writable {
		copy(e.of(allowed), e.of(got))
	}
	if bytes.Equal(allowed, got) {
		return nil
	}
	at := 0
	for allowed[at] == got[at] {
		at++
	}
	return fmt.Errorf("a stray write turned %#02x into %#02x %s", allowed[at], got[at], b.locate(int64(at)))
}

// locate describes a byte by the last tensor that starts at or before it.
func (b *builder) locate(offset int64) string {
	nearest := kernels.Operand{Tensor: &kernels.Tensor{}}
	for _, operand := range append(b.operands(), kernels.Operand{Name: "scratch", Tensor: &b.scratch}) {
		if operand.Tensor.Offset <= offset && operand.Tensor.Offset > nearest.Tensor.Offset {
			nearest = operand
		}
	}
	t := *nearest.Tensor
	if t.IsZero() {
		return fmt.Sprintf("at byte %d, before the first tensor", offset)
	}
	row, col := (offset-t.Offset)/t.StrideBytes(), (offset-t.Offset)%t.StrideBytes()*8/int64(t.DType.Bits())
	place := "inside the input"
	if row >= int64(t.Rows) || col >= int64(t.Cols) {
		place = "outside"
	}
	return fmt.Sprintf("%s %s %v, at row %d, column %d", place, nearest.Name, t, row, col)
}
