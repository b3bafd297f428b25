package prune

import (
	"math"
	"slices"

	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/nn"
)

// Matrices lists those whose masks c changes by itself. Without a schedule or masks there are none.
func (c Config) Matrices(parameters *nn.Parameters) (all []*nn.Parameter, err error) {
	if c.Schedule == nil && c.Masks.Read == nil {
		return nil, nil
	}
	chosen, _, err := c.choose(parameters)
	for _, m := range chosen {
		all = append(all, m.Parameter)
	}
	return all, err
}

// Storage returns the least [nn.Options.Storage] for a new run with a resolved config. The run's weights come from a file,
// or are drawn if that is nil. Each matrix has room for what it keeps at step 0, and one that is never pruned has no mask.
func (c Config) Storage(parameters *nn.Parameters, from nn.Weights) (map[*nn.Parameter]nn.Storage, error) {
	all := map[*nn.Parameter]nn.Storage{}
	for _, p := range parameters.All() {
		if !p.IsMatrix() {
			continue
		}
		all[p] = nn.Storage{Kind: kernels.Dense, Kept: p.Size()}
		if file := fileWith(from, p); file != nil {
			var err error
			if all[p], err = nn.StorageIn(file, p); err != nil {
				return nil, err
			}
		}
	}
	if c.Schedule == nil && c.Masks.Read == nil {
		return all, nil
	}
	matrices, _, err := c.choose(parameters)
	if err != nil {
		return nil, err
	}
	kept := make([]int64, len(matrices))
	for i, m := range matrices {
		kept[i] = all[m.Parameter].Kept
	}
	if kept, err = c.startingCounts(matrices, kept, from != nil); err != nil {
		return nil, err
	}
	for i, m := range matrices {
		s := nn.Storage{Kind: kernels.Kept, Kept: kept[i], Fixed: c.Schedule == nil && c.Regrowth.Growth == 0, Noise: c.Criterion.Noise()}
		switch file := fileWith(from, m.Parameter); {
		case c.Masks.Read != nil:
			if s.Mask, s.Kept, err = c.suppliedMask(m, file); err != nil {
				return nil, err
			}
		case file != nil && kept[i] < all[m.Parameter].Kept:
			s.Mask = func() ([]bool, error) { return largest(file, m, kept[i]) }
		}
		if s.Fixed && s.Kept == m.Size() {
			s.Kind = kernels.Dense
		}
		all[m.Parameter] = s
	}
	return all, nil
}

// fileWith returns from if it has p in its shape. It returns nil for a matrix that is drawn, such as a classifier's new head.
func fileWith(from nn.Weights, p *nn.Parameter) nn.Weights {
	if from != nil {
		if stored, _ := from.Lookup(p.Name()); slices.Equal(stored.Shape, p.Shape()) {
			return from
		}
	}
	return nil
}

// startingCounts returns how many weights of each matrix are left once the starting sparsity has been shared out.
// Regrowth that begins at step 0 starts from the final sparsity.
func (c Config) startingCounts(matrices []matrix, kept []int64, trained bool) ([]int64, error) {
	t, start := c.timetable(), c.Start
	if c.Regrowth.Growth != 0 && c.Schedule != nil && t.end == 0 && c.Masks.Read == nil && !c.Scope.ranksTogether() &&
		(c.Criterion == Magnitude || c.Criterion == Random && !trained) {
		start = t.final()
	}
	if start == 0 || len(matrices) == 0 {
		return kept, nil
	}
	if c.Scope.ranksTogether() { // One ranking would need every weight.
		c.Scope = ERK
		if trained {
			c.Scope = Module
		}
	}
	p := &Pruner{config: c, matrices: matrices, groups: c.group(matrices)}
	q, err := p.quota(goal{Target(start), start / t.final()}, kept)
	if err != nil {
		return nil, err
	}
	for i, count := range q.counts { // Each matrix is a group.
		kept[i] -= count
	}
	return kept, nil
}

// suppliedMask returns what reads the mask that c has for a matrix, if any, and how many weights it leaves.
func (c Config) suppliedMask(m matrix, from nn.Weights) (read func() ([]bool, error), kept int64, err error) {
	given, err := c.Masks.read("mask", m, true)
	if err != nil {
		return nil, 0, err
	}
	stored, err := nn.MaskIn(from, m.Parameter)
	for i, keep := range stored {
		if keep && (given == nil || given[i]) {
			kept++
		}
	}
	if given != nil {
		read = func() ([]bool, error) { return c.Masks.read("mask", m, false) }
	}
	return read, kept, err
}

// largest marks so many of the largest weights that a file keeps of a matrix. As in [kernels.Select], the earlier goes
// first among equals.
func largest(from nn.Weights, m matrix, count int64) ([]bool, error) {
	kept, err := nn.MaskIn(from, m.Parameter)
	if err != nil {
		return nil, err
	}
	info, _ := from.Lookup(m.Name())
	values := make([]float32, 0, m.Size())
	for row, err := range from.Rows(m.Name()) {
		if err != nil {
			return nil, err
		}
		values = values[:len(values)+m.cols]
		info.DType.Decode(values[len(values)-m.cols:], row)
	}
	size := func(i int) uint32 { return math.Float32bits(values[i]) &^ (1 << 31) }
	var limit uint32 // the size of the smallest that stays, found 16 bits at a time
	for _, shift := range []int{16, 0} {
		var bins [1 << 16]int64
		for i, keep := range kept {
			if bin := (size(i) ^ limit) >> shift; keep && bin < 1<<16 {
				bins[bin]++
			}
		}
		bin := len(bins) - 1
		for ; bin > 0 && bins[bin] < count; bin-- {
			count -= bins[bin]
		}
		limit |= uint32(bin) << shift
	}
	for i := range slices.Backward(kept) {
		if tied := kept[i] && size(i) == limit; tied && count > 0 {
			count--
		} else if size(i) <= limit {
			kept[i] = false
		}
	}
	return kept, nil
}
