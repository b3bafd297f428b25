package nn

import (
	"slices"

	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/nn/internal/store"
)

// bucketCount is about how many parts the gradient is summed in. More hide more of the sum behind the
// backward pass, and each costs a launch.
const bucketCount = 8

// A bucket is blocks whose gradients lie side by side, and are summed together.
type bucket []*store.Block

// newBuckets deals out the gradients from their end, where the backward pass mostly begins. It goes by the
// parameters alone, so ranks agree on it however their graphs differ.
func newBuckets(trained []*store.Block, total int64) (buckets []bucket) {
	var room int64
	for _, block := range slices.Backward(trained) {
		if len(buckets) == 0 || room <= 0 && block.Matrix {
			buckets, room = append(buckets, nil), total/bucketCount
		}
		last := len(buckets) - 1
		buckets[last] = slices.Insert(buckets[last], 0, block)
		room -= block.Grad.Bytes()
	}
	return buckets
}

// ranges lists what ranks must sum.
func (b bucket) ranges() []kernels.Range {
	return usedRanges(b, func(block *store.Block) kernels.Tensor { return block.Grad })
}

// compilePieces cuts the program after the last op that uses each bucket.
func (g *Graph) compilePieces(ops []kernels.Op, scratch kernels.Tensor) (err error) {
	s, ends := g.session, map[*slot]int{}
	for at, step := range g.steps {
		for _, o := range step.operands {
			ends[slotOf(*o.Tensor)] = at + 1
		}
	}
	g.pieces = make([]kernels.Program, len(s.buckets))
	first := 0
	for i, b := range s.buckets {
		end := first
		for _, block := range b {
			end = max(end, ends[slotOf(block.Grad)])
		}
		if i == len(s.buckets)-1 {
			end = len(ops)
		}
		if end > first {
			if g.pieces[i], err = s.closeLater(s.compileOps(ops[first:end], scratch)); err != nil {
				return err
			}
		}
		first = end
	}
	return nil
}
