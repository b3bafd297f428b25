package store

import "github.com/espalier/espalier/kernels"

const (
	floatBytes = 4
	// keptUnit is the bytes in which an array in kept storage is dealt out. Any other goes by rows.
	keptUnit = 256
	// keptWidth is the length of the rows as which ops see a shard in kept storage, so that threads can share them.
	keptWidth = 1024
)

// A Shard is the weights of a block that one rank updates, and whose moments it alone holds. They are a range of bytes
// in each float32 array, which no mask moves.
type Shard struct {
	Owner      int
	Begin, End int64
}

// Divide cuts the blocks, laid end to end, into as many pieces of about one size as there are ranks. So fewer blocks
// than that have more than one owner.
func Divide(blocks []*Block, ranks int) {
	var total, before int64
	for _, b := range blocks {
		total += b.NewArray().Bytes()
	}
	for _, b := range blocks {
		size, unit := b.NewArray().Bytes(), b.NewArray().StrideBytes()
		if b.Storage() == kernels.Kept {
			unit = keptUnit
		}
		for owner, begin := 0, int64(0); begin < size; owner++ {
			end := total*int64(owner+1)/int64(ranks) - before
			if end < size {
				end = (end + unit/2) / unit * unit
			}
			end = min(end, size)
			if end > begin {
				b.Shards, begin = append(b.Shards, Shard{owner, begin, end}), end
			}
		}
		before += size
	}
}

// Within returns the part of a shard that lies between two bytes. It may be empty.
func (s Shard) Within(begin, end int64) Shard {
	s.Begin = max(s.Begin, begin)
	s.End = max(s.Begin, min(s.End, end))
	return s
}

// Count returns the number of values in a shard.
func (s Shard) Count() int { return int((s.End - s.Begin) / floatBytes) }

// Range is the shard of an array that starts at an offset.
func (s Shard) Range(offset int64) kernels.Range {
	return kernels.Range{Offset: offset + s.Begin, Count: int64(s.Count()), Owner: s.Owner}
}

// Of returns the shard of an array, as one row.
func (s Shard) Of(array kernels.Tensor) kernels.Tensor {
	return kernels.NewTensor(kernels.Float32, 1, s.Count()).At(array.Buffer, array.Offset+s.Begin)
}

// Parameters returns a shard as ops take it, given its moments as one row each. In kept storage that is dense values,
// spare room and all: with a gradient of zero, an optimizer leaves the zeros there as they are.
func (b *Block) Parameters(s Shard, moments []kernels.Tensor) (list []kernels.Parameter) {
	add := func(begin int64, rows, cols int, mask kernels.Tensor) {
		if rows == 0 || cols == 0 {
			return
		}
		view := func(row kernels.Tensor) kernels.Tensor {
			return kernels.NewTensor(kernels.Float32, rows, cols).At(row.Buffer, row.Offset+begin)
		}
		p := kernels.Parameter{Weights: kernels.Weights{Values: view(s.Of(b.Values)), Mask: mask}, Grad: view(s.Of(b.Grad)), Decay: b.Decay}
		for i, moment := range moments {
			*[]*kernels.Tensor{&p.Mean, &p.Variance}[i] = view(moment)
		}
		list = append(list, p)
	}
	if b.Storage() == kernels.Kept {
		rows := s.Count() / keptWidth
		add(0, rows, keptWidth, kernels.Tensor{})
		add(int64(rows)*keptWidth*floatBytes, 1, s.Count()%keptWidth, kernels.Tensor{})
		return list
	}
	rows := s.Count() / b.Values.Stride
	add(0, rows, b.Values.Cols, b.Mask.RowRange(int(s.Begin/b.Values.StrideBytes()), rows))
	return list
}
