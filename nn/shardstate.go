package nn

import (
	"cmp"
	"errors"
	"io"

	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/nn/internal/store"
	"github.com/espalier/espalier/nn/safetensors"
)

var errStateInGroup = errors.New("a session with a group holds only its share of the optimizer's state: call GatherState on every rank")

// stagingValues is how many values of a moment the ranks pass at once: 1 MiB, or less of a small model.
func stagingValues(gradientBytes int64) int { return int(min(1<<20, align(gradientBytes/32+1)) / 4) }

// A shardedMoment is one moment of a block as the host sees it: whole, although each rank holds only its shard. It is a
// [kernels.Buffer] whose Write keeps this rank's part, and whose Read is a collective, which every rank must make alike.
type shardedMoment struct {
	sharding *sharding
	block    *store.Block
	shard    store.Shard    // this rank's, which may be empty
	values   kernels.Tensor // of that shard
}

func (m *shardedMoment) Size() int64 { return m.block.NewArray().Bytes() }
func (*shardedMoment) Close() error  { return nil }

// transfer moves the part of data that this rank holds.
func (m *shardedMoment) transfer(offset int64, data []byte, move func(kernels.Buffer, int64, []byte) error) error {
	own := m.shard.Within(offset, offset+int64(len(data)))
	if own.Count() == 0 {
		return nil
	}
	return move(m.values.Buffer, own.Begin-m.shard.Begin, data[own.Begin-offset:own.End-offset])
}

func (m *shardedMoment) Write(offset int64, data []byte) error {
	return m.transfer(offset, data, kernels.Buffer.Write)
}

func (m *shardedMoment) Read(offset int64, data []byte) error {
	if m.sharding.zeroMoments {
		clear(data)
		return nil
	}
	if err := m.transfer(offset, data, kernels.Buffer.Read); err != nil {
		return err
	}
	for size := int(m.sharding.staging.Bytes()); len(data) > 0; offset += int64(size) {
		piece := data[:min(size, len(data))]
		if err := m.gather(offset, piece); err != nil {
			return err
		}
		data = data[len(piece):]
	}
	return nil
}

// gather completes a piece, of which this rank's part is in place.
func (m *shardedMoment) gather(offset int64, piece []byte) error {
	at := slotOf(m.sharding.staging)
	var ranges []kernels.Range
	for _, shard := range m.block.Shards {
		if part := shard.Within(offset, offset+int64(len(piece))); part.Count() > 0 {
			ranges = append(ranges, part.Range(at.offset-offset))
		}
	}
	if err := at.Write(0, piece); err != nil {
		return err
	}
	if err := m.sharding.session.communicate(kernels.AllGather, at.region, ranges...); err != nil {
		return err
	}
	return at.Read(0, piece)
}

func (m *shardedMoment) ReadLater(offset int64, data []byte) func() error {
	err := m.Read(offset, data)
	return func() error { return err }
}

// GatherState gives use the tensors of [Session.StateTensors], whole, on any number of ranks. With a group, every rank
// must call it: one that wants no tensors passes nil. The moments come from their owners a piece at a time, as they are
// written, so use may write each tensor once, in their order. It may stop at any point.
//
// An error of use's own is for it to keep. After one from GatherState, the ranks are out of step.
func (s *Session) GatherState(use func([]safetensors.Tensor)) error {
	tensors, sharded, err := s.stateTensors()
	if err != nil {
		return err
	}
	g := &gathering{tensors: tensors, sharded: sharded}
	if use != nil {
		ordered := make([]safetensors.Tensor, len(tensors))
		for i, tensor := range tensors {
			ordered[i] = safetensors.Tensor{Info: tensor.Info, Write: func(w io.Writer) error { return g.write(i, w) }}
		}
		use(ordered)
	}
	return g.skipTo(len(tensors))
}

// A gathering makes a rank read all the sharded tensors to their ends, in order, even if it fails to write its file.
type gathering struct {
	tensors  []safetensors.Tensor
	sharded  map[string]bool // the names of those whose reading is a collective
	next     int
	groupErr error
}

func (g *gathering) skipTo(end int) error {
	for ; g.next < end && g.groupErr == nil; g.next++ {
		if tensor := g.tensors[g.next]; g.sharded[tensor.Name] {
			g.groupErr = tensor.Write(io.Discard)
		}
	}
	return g.groupErr
}

func (g *gathering) write(index int, w io.Writer) error {
	tensor := g.tensors[index]
	switch {
	case !g.sharded[tensor.Name]:
		return tensor.Write(w)
	case index < g.next:
		return errors.New("the ranks have passed this tensor already: write each once, in their order")
	case g.skipTo(index) != nil:
		return g.groupErr
	}
	sticky := &stickyWriter{writer: w}
	g.next, g.groupErr = index+1, tensor.Write(sticky)
	return cmp.Or(g.groupErr, sticky.err)
}

// A stickyWriter keeps its first error to itself, and discards what comes after.
type stickyWriter struct {
	writer io.Writer
	err    error
}

func (w *stickyWriter) Write(data []byte) (int, error) {
	if w.err == nil {
		_, w.err = w.writer.Write(data)
	}
	return len(data), nil
}

// loadSharded is [Session.load] for the moments of a group, once every mask is in place. No rank needs another.
func (sh *sharding) loadSharded(file Weights, parameters []*Parameter) error {
	sh.zeroMoments = false
	for _, p := range parameters {
		h := sh.session.parts[p]
		if _, has := sh.own[h.Block]; !has {
			continue
		}
		for _, array := range h.Block.Sharded {
			if err := h.Load(file, array); err != nil {
				return err
			}
		}
	}
	return nil
}
