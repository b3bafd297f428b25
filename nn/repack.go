package nn

import (
	"github.com/espalier/espalier/internal/element"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/nn/internal/store"
)

// A repacker keeps what derives from weights and masks in step with them: the counts, the starts, the zeros under pruned
// bits and the packed forms. Whatever writes either marks it stale, so no caller can forget.
type repacker struct {
	count, pack *Graph
	counted     []*store.Part
	counts      kernels.Tensor
	stale       bool
}

func (r *repacker) record(s *Session) {
	r.count, r.pack = s.Graph(GraphOptions{Name: "counting"}), s.Graph(GraphOptions{Name: "repacking"})
	apply, pack, count := &kernels.ApplyMask{}, &kernels.Pack{}, &kernels.CountMask{}
	for _, b := range s.blocks {
		switch b.Storage() {
		case kernels.Masked:
			apply.Parameters = append(apply.Parameters, b.Parameter)
		case kernels.Kept:
			r.pack.record(&kernels.IndexMask{Mask: b.Mask, Starts: b.Starts})
		}
		if !b.Packed.IsZero() {
			pack.Weights = append(pack.Weights, b.Weights)
		}
		for _, p := range b.Parts {
			if !b.Mask.IsZero() {
				r.counted, count.Masks = append(r.counted, p), append(count.Masks, p.Of(b.Mask))
			}
		}
	}
	if len(r.counted) > 0 {
		r.counts = s.figures(kernels.Int64, len(r.counted))
		count.Kept = r.counts
		r.count.record(count)
	}
	r.pack.record(apply)
	for _, op := range s.sharding.maskOps(s.modelBlocks...) {
		r.pack.record(op)
	}
	r.pack.record(pack)
}

// recount comes before any op reads weights by a new mask, which might keep more than there is room for.
func (r *repacker) recount() error {
	if len(r.counted) == 0 {
		return nil
	}
	counts := make([]int64, len(r.counted))
	if err := r.count.launch(); err != nil {
		return err
	}
	if err := r.counts.Buffer.Read(0, element.Bytes(counts)); err != nil {
		return err
	}
	for i, p := range r.counted {
		if err := p.CheckRoom(counts[i]); err != nil {
			return err
		}
		p.Kept = counts[i]
	}
	return nil
}

func (r *repacker) repack() error {
	if len(r.pack.steps) == 0 {
		return nil
	}
	return r.pack.launch()
}

// settle brings everything that derives from weights and masks up to date.
func (s *Session) settle() error {
	r := &s.repacker
	if err := s.running(); err != nil || !r.stale {
		return err
	}
	if err := s.draw(); err != nil {
		return err
	}
	if s.scaler.canRerun() {
		s.scaler.outdateRerun()
	}
	if err := r.recount(); err != nil {
		return err
	}
	err := r.repack()
	r.stale = err != nil
	return err
}

// Kept counts the weights of p that are not pruned, from the bits of its mask.
func (s *Session) Kept(p *Parameter) (int64, error) {
	if err := s.ready(p); err != nil {
		return 0, err
	}
	if h := s.parts[p]; !h.Block.Mask.IsZero() {
		return h.Kept, nil
	}
	return p.Size(), nil
}
