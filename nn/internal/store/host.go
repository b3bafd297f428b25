package store

import (
	"bytes"
	"slices"

	"github.com/espalier/espalier/internal/bitmask"
	"github.com/espalier/espalier/kernels"
)

// Mask returns a copy of the mask of a matrix.
func (p *Part) Mask() (*bitmask.Mask, error) {
	if p.Block.Mask.IsZero() {
		return bitmask.Full(p.Rows, p.Cols), nil
	}
	mask := bitmask.New(p.Rows, p.Cols)
	return mask, ReadRows(p.Of(p.Block.Mask), func(index int, row []byte) error {
		copy(mask.Row(index), row)
		return nil
	})
}

// SetMask replaces the mask of a matrix. In kept storage every array follows it, and a weight that comes back is zero
// in each. In masked storage the arrays stay as they are.
func (p *Part) SetMask(mask *bitmask.Mask) error {
	b, kept := p.Block, mask.Count()
	if err := p.CheckRoom(kept); err != nil {
		return err
	}
	later := b.Parts[slices.Index(b.Parts, p):]
	if b.Storage() == kernels.Kept && slices.ContainsFunc(later, func(part *Part) bool { return part.Kept > 0 }) {
		arrays := b.Arrays()
		for _, moment := range b.Sharded {
			arrays = append(arrays, moment.Tensor)
		}
		for _, array := range arrays {
			if err := p.move(array, mask); err != nil {
				return err
			}
		}
	}
	p.Kept = kept
	if b.Mask.IsZero() {
		return nil
	}
	return WriteRows(p.Of(b.Mask), func(index int, row []byte) error {
		copy(row, mask.Row(index))
		return nil
	})
}

// move lays out an array in kept storage for another mask of p.
func (p *Part) move(array kernels.Tensor, mask *bitmask.Mask) error {
	size := int64(array.DType.Bits() / 8)
	begin, end := p.begin()*size, int64(array.Cols)*size
	rest := make([]byte, end-begin-p.Kept*size)
	if err := array.Buffer.Read(array.Offset+end-int64(len(rest)), rest); err != nil {
		return err
	}
	moved := make([]byte, 0, end-begin)
	err := p.Read(array, func(index int, row []byte) error {
		moved = append(moved, mask.Row(index).Squeeze(row, int(size))...)
		return nil
	})
	if err != nil {
		return err
	}
	copy(moved[len(moved):cap(moved)], rest)
	return array.Buffer.Write(array.Offset+begin, moved[:cap(moved)])
}

// keptSpan is the part of an array in kept storage that belongs to p.
func (p *Part) keptSpan(array kernels.Tensor, mask *bitmask.Mask) span {
	size := int64(array.DType.Bits() / 8)
	return span{array.Buffer, array.Offset + p.begin()*size, p.Kept * size, p.Rows, p.Cols * int(size), func(index int) (int, int) {
		return int(mask.Row(index).Count() * size), 0
	}}
}

// Read hands use each whole row of p in one of its block's arrays. In kept storage its pruned elements are zero.
func (p *Part) Read(array kernels.Tensor, use Visitor) error {
	if p.Block.Storage() != kernels.Kept {
		return ReadRows(p.Of(array), use)
	}
	mask, err := p.Mask()
	if err != nil {
		return err
	}
	size := array.DType.Bits() / 8
	whole := make([]byte, p.Cols*size)
	return p.keptSpan(array, mask).read(func(index int, kept []byte) error {
		mask.Row(index).Spread(whole, kept, size)
		return use(index, whole)
	})
}

// readKept is Read for only the kept elements of each row.
func (p *Part) readKept(array kernels.Tensor, use Visitor) error {
	mask, err := p.Mask()
	switch {
	case err != nil:
		return err
	case p.Block.Storage() == kernels.Kept:
		return p.keptSpan(array, mask).read(use)
	}
	return p.Read(array, func(index int, row []byte) error {
		return use(index, mask.Row(index).Squeeze(row, array.DType.Bits()/8))
	})
}

// Write has fill make each whole row of p in one of its block's arrays.
func (p *Part) Write(array kernels.Tensor, fill Visitor) error {
	if p.Block.Storage() != kernels.Kept {
		return WriteRows(p.Of(array), fill)
	}
	mask, err := p.Mask()
	if err != nil {
		return err
	}
	size := array.DType.Bits() / 8
	whole := make([]byte, p.Cols*size)
	return p.keptSpan(array, mask).write(func(index int, kept []byte) error {
		err := fill(index, whole)
		copy(kept, mask.Row(index).Squeeze(whole, size))
		return err
	})
}

// writeKept is Write for only the kept elements of each row. Any others become zero.
func (p *Part) writeKept(array kernels.Tensor, fill Visitor) error {
	mask, err := p.Mask()
	switch {
	case err != nil:
		return err
	case p.Block.Storage() == kernels.Kept:
		return p.keptSpan(array, mask).write(fill)
	}
	size := array.DType.Bits() / 8
	return p.Write(array, func(index int, row []byte) error {
		kept := bytes.Clone(row[:int(mask.Row(index).Count())*size])
		err := fill(index, kept)
		mask.Row(index).Spread(row, kept, size)
		return err
	})
}
