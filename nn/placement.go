package nn

import (
	"cmp"
	"slices"

	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/nn/internal/store"
	"github.com/espalier/espalier/nn/safetensors"
)

// holdings is where the parameters of a session lie: the model's, and then the teacher's.
type holdings struct {
	parts       map[*Parameter]*held
	blocks      []*store.Block
	modelBlocks []*store.Block         // without the teacher's
	trained     []*store.Block         // in the order of their gradients
	owners      map[*slot]*store.Block // of each gradient and mask
	uses        map[*store.Block]kernels.Use
	// untrainedPacked is the size of the packed forms of matrices in kept storage that are not trained.
	untrainedPacked int64
}

// held is one parameter of a session.
type held struct {
	*store.Part
	storage     Storage
	stackRows   int  // when the session was made
	initialised bool // whether it has been drawn or loaded
}

// hold places the parameters of a set, without their gradients.
func (s *Session) hold(set *Parameters, trains, inferenceOnly bool) {
	members := map[*stack][]*Parameter{}
	for _, p := range set.list {
		members[p.stack] = append(members[p.stack], p)
	}
	for _, st := range set.stacks {
		var group []*held
		trained := trains && !st.frozen
		slices.SortFunc(members[st], func(a, b *Parameter) int { return cmp.Compare(a.first, b.first) })
		for _, p := range members[st] {
			s.parts[p] = s.newHeld(p, trained, trains, inferenceOnly)
			group = append(group, s.parts[p])
		}
		// One block needs one type and one piece of memory.
		size := len(group)
		if slices.ContainsFunc(group, func(h *held) bool {
			return h.storage.dtype != group[0].storage.dtype || h.storage.values.File != nil || h.isQuantized()
		}) {
			size = 1
		}
		for some := range slices.Chunk(group, size) {
			if some[0].isQuantized() {
				s.placeQuantized(some[0])
			} else {
				s.placeBlock(some, st.matrix, trained, trains)
			}
		}
	}
}

func (s *Session) newHeld(p *Parameter, trained, backward, inferenceOnly bool) *held {
	h := &held{Part: &store.Part{Name: p.name, Rows: p.rows, Cols: p.cols}, storage: s.options.Storage[p], stackRows: p.stack.rows}
	if !p.IsMatrix() || s.noise.set.Find(p.name) == p {
		h.storage = Storage{Kind: kernels.Dense}
	}
	if h.storage.Noise != 0 {
		h.storage.Kind = kernels.Masked
	}
	if h.storage.Kind == kernels.Dense || h.storage.Kind == kernels.Masked && h.storage.Kept == 0 {
		h.storage.Kept = p.Size()
	}
	h.Room = h.storage.Kept
	if h.Room < 0 || h.Room > p.Size() {
		s.fail(fault.Input("%s cannot keep %d weights: it has %d", p.name, h.Room, p.Size()))
	}
	if trained || h.storage.dtype == 0 || h.storage.Kind == kernels.Masked {
		h.storage.dtype, h.storage.values = kernels.Float32, safetensors.Location{}
	}
	if !inferenceOnly || h.storage.Mask != nil {
		h.storage.quantized = quantizedParts{}
	}
	// Projections that are mapped are multiplied apart, which would make the rounding of their gradient depend on the file.
	if !s.info.Maps || h.storage.values.File == nil || h.storage.Mask != nil || backward && p.rows < p.stack.rows {
		h.storage.values, h.storage.mask = safetensors.Location{}, safetensors.Location{}
	}
	return h
}

// placeBlock gives parameters the least storage that suits them all.
func (s *Session) placeBlock(group []*held, matrix, trained, backward bool) {
	kind, use := kernels.Dense, kernels.Use{Backward: backward}
	var parts []*store.Part
	for _, h := range group {
		if h.storage.Kind != kernels.Dense && kind != kernels.Masked {
			kind = h.storage.Kind
		}
		parts, use.Pruning = append(parts, h.Part), use.Pruning || h.storage.Kind != kernels.Dense && !h.storage.Fixed
	}
	first := group[0]
	b, err := store.NewBlock(parts, matrix, kind, first.storage.dtype,
		s.placer(s.weights, first.storage.values), s.placer(s.masks, first.storage.mask), s.placer(s.masks, safetensors.Location{}))
	s.fail(err)
	s.blocks, s.uses[b] = append(s.blocks, b), use
	if !b.Mask.IsZero() {
		s.owners[slotOf(b.Mask)] = b
	}
	if !trained {
		return
	}
	s.trained = append(s.trained, b)
	if s.options.Group != nil {
		return // The moments are sharded.
	}
	for _, moment := range []*kernels.Tensor{&b.Mean, &b.Variance}[:s.options.Optimizer.moments()] {
		*moment = s.moments.place("moment", b.NewArray())
	}
}

// placer places a tensor in a region, unless it is to be mapped from a file.
func (s *Session) placer(r *region, at safetensors.Location) store.Placer {
	return func(t kernels.Tensor) kernels.Tensor {
		if at.File == nil {
			return r.place(r.name, t)
		}
		mapped := &region{name: r.name, file: at, isModel: true, beforeAccess: r.beforeAccess}
		s.mapped = append(s.mapped, mapped)
		return mapped.place(r.name, t)
	}
}

// placeGradients puts the vectors first, so that ranks sum them all at once.
func (s *Session) placeGradients() {
	isMatrix := func(b *store.Block) bool { return b.Matrix }
	vectors := slices.DeleteFunc(slices.Clone(s.trained), isMatrix)
	s.trained = append(vectors, slices.DeleteFunc(s.trained, func(b *store.Block) bool { return !b.Matrix })...)
	for _, b := range s.trained {
		b.Grad = s.gradients.place("gradient", b.NewArray())
		s.owners[slotOf(b.Grad)] = b
	}
}

// mostUntrainedPacked bounds the packed forms of all the matrices in kept storage that are not trained. A form is
// faster, but several times the size of the weights, and a model is to run in about the size of its file.
const mostUntrainedPacked = 48 << 20

// placePacked plans the packed form of a block, which only matrices that are multiplied need.
func (s *Session) placePacked(b *store.Block) {
	if !b.Packed.IsZero() || s.plan != nil {
		return
	}
	size := s.target.PackedBytes(b.Weights, s.uses[b])
	if b.Storage() == kernels.Kept && b.Grad.IsZero() {
		if s.untrainedPacked+size > mostUntrainedPacked {
			return
		}
		s.untrainedPacked += size
	}
	if size > 0 {
		b.Packed = s.packed.place("packed", kernels.NewTensor(kernels.Byte, 1, int(size)))
	}
}
