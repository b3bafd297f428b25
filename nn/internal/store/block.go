// Package store knows where the weights, gradients, moments and masks of a session lie, in each kind of storage, and
// how the host reads and writes them.
package store

import (
	"math"
	"slices"

	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/kernels"
)

// A Block is parameters that lie one after another, so that one op can use them all: matrices by rows, or vectors by
// columns. Each of its arrays has an element for each weight. In kept storage the spare room of an array holds zeros.
type Block struct {
	kernels.Parameter
	Matrix bool
	Parts  []*Part
	Copies []Array // beside the values, the gradient and the moments
	// These are for a block that is trained by several ranks, and so has no Mean or Variance.
	Shards  []Shard
	Sharded []Array // the moments, whole, which only the host can read and write
}

// MomentPrefixes has the [Array.Prefix] of each moment.
var MomentPrefixes = []string{"mean/", "variance/"}

// An Array is one of a block's, with what comes before a parameter's name to name its part in a file.
type Array struct {
	Prefix string
	Tensor kernels.Tensor
}

// A Part is one parameter of a block.
type Part struct {
	Name       string
	Rows, Cols int
	Room       int64 // the most weights that it may keep
	Kept       int64 // those that it keeps now
	Block      *Block
	first      int // its first row, or for a vector its first column
}

// A Placer gives a tensor its memory.
type Placer func(t kernels.Tensor) kernels.Tensor

// NewBlock places the values and masks of some parts, which all have one width or are all vectors.
func NewBlock(parts []*Part, matrix bool, storage kernels.Storage, dtype kernels.DType, values, masks, starts Placer) (*Block, error) {
	b := &Block{Matrix: matrix, Parts: parts}
	var length int
	var room int64
	for _, p := range parts {
		p.Block, p.first = b, length
		if storage != kernels.Kept {
			p.Room = p.Size()
		}
		room += p.Room
		if matrix {
			length += p.Rows
		} else {
			length += p.Cols
		}
	}
	rows, cols := length, parts[0].Cols
	if !matrix {
		rows, cols = 1, length
	}
	b.Decay = matrix
	if storage != kernels.Dense {
		b.Mask = masks(kernels.NewTensor(kernels.Bit, rows, cols))
	}
	if storage == kernels.Kept {
		b.Starts = starts(kernels.StartsOf(rows, cols))
		rows, cols = 1, int(max(room, 1))
	}
	b.Values = values(kernels.NewTensor(dtype, rows, cols))
	if storage == kernels.Kept && room > math.MaxInt32-256 {
		return b, fault.Input("%s keeps %d weights, but a pruned matrix is limited to 2³¹: split it", parts[0].Name, room)
	}
	return b, nil
}

// NewArray describes one more float32 array. It lies in no buffer yet.
func (b *Block) NewArray() kernels.Tensor {
	return kernels.NewTensor(kernels.Float32, b.Values.Rows, b.Values.Cols)
}

// Saved lists the arrays that belong in a checkpoint, with the values first.
func (b *Block) Saved() []Array { return slices.Insert(b.Local(), 1, b.Sharded...) }

// Local is Saved without the arrays that are sharded.
func (b *Block) Local() []Array {
	arrays := []Array{{"", b.Values}}
	if !b.Mean.IsZero() {
		arrays = append(arrays, Array{MomentPrefixes[0], b.Mean})
	}
	if !b.Variance.IsZero() {
		arrays = append(arrays, Array{MomentPrefixes[1], b.Variance})
	}
	return append(arrays, b.Copies...)
}

// Arrays lists those that ops can use: the local ones, and the gradient.
func (b *Block) Arrays() (arrays []kernels.Tensor) {
	for _, array := range b.Local() {
		arrays = append(arrays, array.Tensor)
	}
	if !b.Grad.IsZero() {
		arrays = append(arrays, b.Grad)
	}
	return arrays
}

// UsedBytes is how much of the start of each float32 array holds weights.
func (b *Block) UsedBytes() int64 {
	if b.Storage() != kernels.Kept {
		return b.NewArray().Bytes()
	}
	last := b.Parts[len(b.Parts)-1]
	return 4 * (last.begin() + last.Kept)
}

// Size is the number of weights in p, pruned or not.
func (p *Part) Size() int64 { return int64(p.Rows) * int64(p.Cols) }

// Shape is that of p in a file.
func (p *Part) Shape() []int {
	if p.Block.Matrix {
		return []int{p.Rows, p.Cols}
	}
	return []int{p.Cols}
}

// State returns the tensors of p, for an op.
func (p *Part) State() kernels.Parameter {
	if p.Block.Matrix {
		return p.Block.RowRange(p.first, p.Rows)
	}
	state := p.Block.Parameter
	for _, t := range []*kernels.Tensor{&state.Values, &state.Grad, &state.Mean, &state.Variance} {
		*t = p.Of(*t)
	}
	return state
}

// Of returns the rows or columns of p in a tensor that has the block's whole shape.
func (p *Part) Of(t kernels.Tensor) kernels.Tensor {
	if p.Block.Matrix || t.IsZero() {
		return t.RowRange(p.first, p.Rows)
	}
	return t.ColRange(p.first, p.Cols)
}

// begin is where p starts in an array in kept storage.
func (p *Part) begin() (place int64) {
	for _, earlier := range p.Block.Parts {
		if earlier == p {
			break
		}
		place += earlier.Kept
	}
	return place
}

// CheckRoom returns an error unless p can keep so many weights.
func (p *Part) CheckRoom(kept int64) error {
	switch {
	case p.Block.Storage() == kernels.Dense && kept < p.Size():
		return fault.Input("%s was planned without a mask, since nothing prunes it: give its mask to the run's pruning settings", p.Name)
	case kept > p.Room:
		return fault.Input("%s would keep %d weights, but its memory was planned for %d", p.Name, kept, p.Room)
	}
	return nil
}
