package nn

import (
	"errors"
	"math"
	"slices"

	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/nn/internal/store"
)

var errScattered = errors.New("after ReduceScatter each rank has only its share of the gradient: call Update next, or use Reduce")

// A sharding divides the optimizer's work and state among the ranks of a group, as stage 1 of ZeRO does. Every rank
// has all the weights and room for all the gradients, but holds the moments of its own shards only. An update is the
// norm of those, a sum of the ranks' norms, the optimizer's op on those, and an all-gather of the weights.
//
// Without a group or an optimizer it is nil, which the methods that the rest of the session calls allow.
type sharding struct {
	session *Session
	blocks  []*store.Block            // those that are trained, in the order of their weights
	own     map[*store.Block]ownShard // of the blocks of which this rank has one
	norms   kernels.Tensor            // a row for each rank
	staging kernels.Tensor            // through which moments pass to the host of another rank

	scattered   bool // whether the gradient has been summed on its owners only
	zeroMoments bool // whether all moments are zero, so that none has to be sent
}

// An ownShard is one with its moments, each as a row.
type ownShard struct {
	store.Shard
	moments []kernels.Tensor
}

// newSharding places this rank's moments. It goes by the parameters and their storage alone, so ranks agree on it.
func newSharding(s *Session) *sharding {
	group := s.options.Group
	if group == nil || s.options.Optimizer == nil {
		return nil
	}
	sh := &sharding{
		session: s, own: map[*store.Block]ownShard{}, norms: s.Reserve(s.small.name, kernels.Float32, group.Size(), 1),
		blocks: slices.DeleteFunc(slices.Clone(s.modelBlocks), func(b *store.Block) bool { return b.Grad.IsZero() }),
	}
	sh.staging = s.figures(kernels.Float32, stagingValues(s.gradients.size))
	store.Divide(sh.blocks, group.Size())
	for _, b := range sh.blocks {
		var own ownShard
		if at := slices.IndexFunc(b.Shards, func(shard store.Shard) bool { return shard.Owner == group.Rank() }); at >= 0 {
			own.Shard = b.Shards[at]
		}
		for _, prefix := range store.MomentPrefixes[:s.options.Optimizer.moments()] {
			whole := &shardedMoment{sharding: sh, block: b, shard: own.Shard}
			if own.Count() > 0 {
				whole.values = s.moments.place("moment", kernels.NewTensor(kernels.Float32, 1, own.Count()))
				own.moments = append(own.moments, whole.values)
			}
			b.Sharded = append(b.Sharded, store.Array{Prefix: prefix, Tensor: b.NewArray().At(whole, 0)})
		}
		if own.Count() > 0 {
			sh.own[b] = own
		}
	}
	return sh
}

// parameters lists this rank's shards of some blocks.
func (sh *sharding) parameters(blocks ...*store.Block) (list []kernels.Parameter) {
	for _, b := range blocks {
		if own, has := sh.own[b]; has {
			list = append(list, b.Parameters(own.Shard, own.moments)...)
		}
	}
	return list
}

// normOps gives every rank the norm of the ranks' norms. They add only zeros to each other's, so all get the same bits.
func (sh *sharding) normOps(norm kernels.Tensor) []kernels.Op {
	s, at := sh.session, slotOf(sh.norms)
	ops := []kernels.Op{&kernels.Fill{Out: bytesOf(sh.norms)}}
	if own := sh.parameters(sh.blocks...); len(own) > 0 {
		ops = append(ops, &kernels.GradNorm{Parameters: own, Norm: sh.norms.RowRange(s.options.Group.Rank(), 1)})
	}
	sum := func() error {
		return s.communicate(kernels.AllReduce, at.region, kernels.Range{Offset: at.offset, Count: at.size / 4})
	}
	return append(ops, &collective{run: sum}, &kernels.GradNorm{Parameters: []kernels.Parameter{{Grad: sh.norms}}, Norm: norm})
}

// recordAllGather ends an update: the ranks exchange their new weights, zero all their gradients and pack.
func (sh *sharding) recordAllGather(g *Graph, rate kernels.Tensor) {
	if sh == nil {
		return
	}
	s := sh.session
	g.record(&collective{run: func() error {
		return s.communicate(kernels.AllGather, s.weights, usedRanges(sh.blocks, func(b *store.Block) kernels.Tensor { return b.Values })...)
	}})
	// A skipped update does the rest in one pass and, unlike Pack, without counting masks that have not changed.
	// It leaves out only the packed forms of kept storage.
	skipped := &kernels.SGD{Update: kernels.Update{Norm: g.Temporary("no norm", kernels.Float32, 1, 1), Rate: rate}}
	pack := &kernels.Pack{}
	for _, b := range sh.blocks {
		skipped.Parameters = append(skipped.Parameters, b.Parameter)
		if b.Storage() == kernels.Kept && !b.Packed.IsZero() {
			pack.Weights = append(pack.Weights, b.Weights)
		}
	}
	g.record(&kernels.Fill{Out: bytesOf(skipped.Norm), Word: math.Float32bits(float32(math.NaN()))})
	if len(pack.Weights) > 0 {
		g.record(pack)
	}
	g.record(skipped)
}

// usedRanges lists the shards of one array of each block, in as few ranges as leave out the spare room of kept storage.
func usedRanges(blocks []*store.Block, array func(*store.Block) kernels.Tensor) (ranges []kernels.Range) {
	for _, b := range blocks {
		for _, shard := range b.Shards {
			next, last := shard.Within(0, b.UsedBytes()).Range(slotOf(array(b)).offset), len(ranges)-1
			switch {
			case next.Count == 0:
			case last >= 0 && ranges[last].Owner == next.Owner && next.Offset-ranges[last].Offset-4*ranges[last].Count < slotAlignment:
				ranges[last].Count = (next.Offset-ranges[last].Offset)/4 + next.Count
			default:
				ranges = append(ranges, next)
			}
		}
	}
	return ranges
}

// recordMove takes the moments of a block in kept storage to their places in moved's layout. Those of a block with
// several owners change hands on the way, so they are gathered in the arena first, one moment at a time.
func (sh *sharding) recordMove(g *Graph, b *store.Block, moved kernels.Weights) {
	if sh == nil {
		return
	}
	own, has := sh.own[b]
	for i := range b.Sharded {
		var whole kernels.Tensor
		if len(b.Shards) > 1 {
			whole = g.zeros(b.Values)
			if has {
				g.record(&kernels.Copy{X: own.moments[i], Out: own.Of(whole)})
			}
			g.record(&collective{Values: whole, run: func() error { return sh.gatherMoment(b, whole) }})
		} else if has {
			whole = b.NewArray().At(own.moments[i].Buffer, 0)
		}
		if has {
			g.record(&kernels.Convert{From: b.With(whole), To: moved})
			g.record(&kernels.Copy{X: own.Of(moved.Values), Out: own.moments[i]})
		}
	}
}

func (sh *sharding) gatherMoment(b *store.Block, whole kernels.Tensor) error {
	if sh.zeroMoments {
		return nil
	}
	ranges := usedRanges([]*store.Block{b}, func(*store.Block) kernels.Tensor { return whole })
	return sh.session.communicate(kernels.AllGather, slotOf(whole).region, ranges...)
}

// maskOps zeroes this rank's moments of the pruned weights of those blocks that have masked storage.
func (sh *sharding) maskOps(blocks ...*store.Block) []kernels.Op {
	if sh == nil {
		return nil
	}
	masked := slices.DeleteFunc(sh.parameters(blocks...), func(p kernels.Parameter) bool { return p.Mask.IsZero() })
	if len(masked) == 0 {
		return nil
	}
	return []kernels.Op{&kernels.ApplyMask{Parameters: masked}}
}

// requireWholeGradient refuses work between [Graph.ReduceScatter] and the update.
func (sh *sharding) requireWholeGradient() error {
	if sh != nil && sh.scattered {
		return errScattered
	}
	return nil
}

func (sh *sharding) setScattered(scattered bool) {
	if sh != nil {
		sh.scattered = scattered
	}
}

func (sh *sharding) setZeroMoments(zeroMoments bool) {
	if sh != nil {
		sh.zeroMoments = zeroMoments
	}
}
