package kerneltest

import (
	"hash/crc32"
	"math/rand/v2"
	"slices"

	"github.com/espalier/espalier/internal/element"
	"github.com/espalier/espalier/kernels"
)

const (
	guardBytes    = 256
	alignedBytes  = 256 // the boundary of packed forms and scratch
	rowAlignBytes = 16
)

// An extent is a range of bytes in an image.
type extent struct{ start, end int64 }

func extentOf(t kernels.Tensor) extent {
	if t.DType == kernels.Byte {
		return extent{t.Offset, t.Offset + int64(t.Cols)}
	}
	return extent{t.Offset, t.Offset + t.Bytes()}
}

func (e extent) of(image []byte) []byte { return image[e.start:e.end] }

// A builder lays out one round of a case in an image of a buffer.
type builder struct {
	expectation
	// The ops are for target. The layout also has room for peer, so that one image serves both.
	target, peer  kernels.Target
	operand       kernels.DType
	cache         kernels.DType // the narrower of the two devices'
	rounding      kernels.DType // the 16-bit type to which either device rounds the inputs of products, or else Float32
	unrounded     bool          // inputs of products are left as they are, even so
	wide          bool
	storage       storage // see addWithStorage
	random        *rand.Rand
	round, rounds int
	liveRows      int // set by live and its kin

	image   []byte
	placed  int               // tensors so far
	packed  []kernels.Weights // those with a packed form
	scratch kernels.Tensor

	packing []kernels.Op // runs first, as a program of its own
	ops     []kernels.Op // the case's op, and then any that look at what it left
	err     error
}

// lay builds a round of the case.
func (c testCase) lay(target, peer kernels.Target, round int) *builder {
	info := target.Info()
	b := &builder{
		expectation: expectation{slack: 1}, target: target, peer: peer, operand: info.Operand,
		rounding: info.Precision.DType(), cache: info.Cache,
		wide: c.wide, round: round, rounds: 1,
		random: rand.New(rand.NewPCG(uint64(crc32.ChecksumIEEE([]byte(c.name))), uint64(round))),
	}
	if !b.rounding.IsHalf() {
		b.rounding = peer.Info().Precision.DType()
	}
	if !b.cache.IsHalf() {
		b.cache = peer.Info().Cache
	}
	op := c.build(b)
	b.ops = slices.Insert(b.ops, 0, op)
	if _, packs := op.(*kernels.Pack); !packs && len(b.packed) > 0 {
		b.packing = []kernels.Op{&kernels.Pack{Weights: slices.Clone(b.packed)}}
	}
	var need int64
	for _, op := range slices.Concat(b.packing, b.ops) {
		need = max(need, target.ScratchBytes(op))
	}
	b.scratch = b.opaque(need, need)
	b.reserve(0, rowAlignBytes)
	return b
}

// pick returns the value for this round, and sees to it that each of them gets one.
func pick[T any](b *builder, values ...T) T {
	b.rounds = max(b.rounds, len(values))
	return values[b.round%len(values)]
}

// then adds ops that run after the case's own.
func (b *builder) then(ops ...kernels.Op) { b.ops = append(b.ops, ops...) }

// prepare runs op on the reference at once, so that its results are inputs of the case.
func (b *builder) prepare(op kernels.Op) {
	s, err := open(referenceFor(b.target), &builder{image: b.image, ops: []kernels.Op{op}})
	if err == nil {
		_, b.image, err = s.run(b.image)
	}
	if err != nil {
		b.err = err
	}
}

// reserve appends a guard and then some bytes, which start on an odd multiple of alignment: no
// better aligned than the contract says. It fills both with a NaN of every float type,
// signalling in all but float16. Neighbours have different ones, so that a copy of one over another shows.
func (b *builder) reserve(bytes, alignment int64) int64 {
	guard := int64(len(b.image))
	offset := ((guard+guardBytes)/alignment + 1 | 1) * alignment
	b.image = append(b.image, make([]byte, offset-guard+(bytes+7)/8*8)...)
	halves := element.View[uint16](b.image[guard:])
	for i := range halves {
		halves[i] = 0x7F81 + uint16(b.placed%63)
	}
	b.placed++
	return offset
}

// blank places a tensor that holds garbage.
func (b *builder) blank(dtype kernels.DType, rows, cols int) kernels.Tensor {
	t := kernels.NewTensor(dtype, rows, cols)
	unit := kernels.NewTensor(dtype, 1, 1)
	if b.wide {
		t.Stride += 3 * unit.Stride
	}
	return t.At(nil, b.reserve(int64(rows)*t.StrideBytes(), unit.StrideBytes()))
}

// opaque places bytes whose content is the device's own affair, in a slot of at least that size.
func (b *builder) opaque(bytes, slot int64) kernels.Tensor {
	offset := b.reserve(slot, alignedBytes)
	if bytes == 0 {
		return kernels.Tensor{}
	}
	return kernels.NewTensor(kernels.Byte, 1, int(bytes)).At(nil, offset)
}

// live is for an op of that many rows. Its rounds have most of them live, none, and a count above
// the rows. With wide matrices there are rows to skip too.
func (b *builder) live(rows int) kernels.Live {
	skip := 0
	if b.wide {
		skip = 37
	}
	return b.liveAt(rows, skip, pick(b, skip+rows-rows/4, skip/2, skip+rows+3))
}

func (b *builder) liveAt(rows, skip, count int) kernels.Live {
	b.liveRows = min(max(count-skip, 0), rows)
	return kernels.Live{Count: vector(b, kernels.Int32, int32(count)), Skip: skip}
}

// allLive is for an op with no live count.
func (b *builder) allLive(rows int) kernels.Live {
	b.liveRows = rows
	return kernels.Live{}
}

// A liveness is one of the ways above to give an op its live count.
type liveness func(b *builder, rows int) kernels.Live

var (
	varying liveness = (*builder).live
	whole   liveness = (*builder).allLive
	// once saves time in a large case.
	once liveness = func(b *builder, rows int) kernels.Live { return b.liveAt(rows, 0, rows-1) }
)

// few is the live count of a batch that leaves whole tiles of its capacity unused.
func few(b *builder, rows int) kernels.Live { return b.liveAt(rows, 128, 128+pick(b, 5, 1)) }
