package kernelbench

import (
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"sync"

	"github.com/espalier/espalier/internal/element"
	"github.com/espalier/espalier/kernels"
)

// A Rig gives each tensor of a case a buffer of its own. Its first error sticks, and [Rig.Compile]
// returns it.
type Rig struct {
	dev     kernels.Device
	operand kernels.DType
	random  *rand.Rand
	owned   []interface{ Close() error }
	err     error
}

// NewRig returns a rig that the caller must close. It leaves dev open.
func NewRig(dev kernels.Device) *Rig {
	return &Rig{dev: dev, operand: dev.Info().Operand, random: rand.New(rand.NewPCG(1, 2))}
}

// Close frees the rig's programs and buffers.
func (r *Rig) Close() error {
	err := r.dev.Wait()
	for i := len(r.owned) - 1; i >= 0; i-- {
		err = errors.Join(err, r.owned[i].Close())
	}
	r.owned = nil
	return err
}

// Compile runs a work's preparation, and returns the program of its op.
func (r *Rig) Compile(work Work) (kernels.Program, error) {
	if work.prepare != nil {
		if preparation := r.compile(work.prepare); r.err == nil {
			r.err = preparation.Run()
		}
	}
	program := r.compile(work.Op)
	if r.err == nil {
		r.err = r.dev.Wait()
	}
	return program, r.err
}

func (r *Rig) compile(op kernels.Op) (program kernels.Program) {
	scratch := r.bytes(r.dev.ScratchBytes(op))
	if r.err == nil {
		program, r.err = r.dev.Compile([]kernels.Op{op}, scratch)
	}
	if r.err == nil {
		r.owned = append(r.owned, program)
	}
	return program
}

func (r *Rig) blank(dtype kernels.DType, rows, cols int) kernels.Tensor {
	t := kernels.NewTensor(dtype, rows, cols)
	if r.err == nil {
		t.Buffer, r.err = r.dev.Alloc(t.Bytes())
	}
	if r.err == nil {
		r.owned = append(r.owned, t.Buffer)
	}
	return t
}

func (r *Rig) bytes(count int64) kernels.Tensor {
	if count == 0 {
		return kernels.Tensor{}
	}
	return r.blank(kernels.Byte, 1, int(count))
}

// filled places a tensor that holds data, as many times over as it has room for.
func (r *Rig) filled(dtype kernels.DType, rows, cols int, data []byte) kernels.Tensor {
	t := r.blank(dtype, rows, cols)
	for offset := int64(0); offset < t.Bytes() && r.err == nil; offset += int64(len(data)) {
		r.err = t.Buffer.Write(offset, data[:min(int64(len(data)), t.Bytes()-offset)])
	}
	return t
}

// randomValues has random numbers between -1 and 1, since zeros run faster than real data do. Their count is a
// prime, so that a matrix's rows differ.
var randomValues = sync.OnceValue(func() map[kernels.DType][]byte {
	const count = 250007
	random, wide := rand.New(rand.NewPCG(3, 4)), make([]float32, count)
	for i := range wide {
		wide[i] = 2*random.Float32() - 1
	}
	stored := map[kernels.DType][]byte{kernels.Float32: element.Bytes(wide)}
	for _, dtype := range []kernels.DType{kernels.BFloat16, kernels.Float16} {
		for _, value := range wide {
			stored[dtype] = binary.LittleEndian.AppendUint16(stored[dtype], dtype.ToHalf(value))
		}
	}
	return stored
})

func (r *Rig) floats(rows, cols int) kernels.Tensor {
	return r.filled(kernels.Float32, rows, cols, randomValues()[kernels.Float32])
}

func (r *Rig) operands(rows, cols int) kernels.Tensor {
	return r.filled(r.operand, rows, cols, randomValues()[r.operand])
}

func (r *Rig) constant(rows, cols int, value float32) kernels.Tensor {
	return r.filled(kernels.Float32, rows, cols, element.Bytes(listOf(min(rows*cols, 1<<18), func(int) float32 { return value })))
}

func (r *Rig) integers(values []int32) kernels.Tensor {
	return r.filled(kernels.Int32, 1, len(values), element.Bytes(values))
}

// tokens draws from a vocabulary, with each token as likely as any other.
func (r *Rig) tokens(count, vocab int) []int32 {
	return listOf(count, func(int) int32 { return r.random.Int32N(int32(vocab)) })
}

func listOf[T any](count int, item func(int) T) []T {
	list := make([]T, count)
	for i := range list {
		list[i] = item(i)
	}
	return list
}

// weights also returns the share of them that are kept.
func (r *Rig) weights(out, in int, mask Mask) (kernels.Weights, float64) {
	stride, kept := kernels.NewTensor(kernels.Bit, out, in).Stride/32, 0
	words, keeps := make([]uint32, out*stride), mask.draw(r.random, out, in)
	for row := range out {
		for col := range in {
			if keeps(row, col) {
				words[row*stride+col/32] |= 1 << (col % 32)
				kept++
			}
		}
	}
	w := kernels.Weights{Values: r.floats(out, in), Mask: r.filled(kernels.Bit, out, in, element.Bytes(words))}
	w.Packed = r.bytes(r.dev.PackedBytes(w, kernels.Use{Backward: true, Pruning: true}))
	return w, float64(kept) / float64(out*in)
}
