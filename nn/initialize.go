package nn

import (
	"hash/fnv"
	"math"
	"math/rand/v2"

	"github.com/espalier/espalier/internal/bitmask"
	"github.com/espalier/espalier/internal/element"
	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/nn/internal/store"
)

// draw writes the starting weights and masks of the parameters that have not been loaded.
func (s *Session) draw() error {
	if !s.uninitialised {
		return nil
	}
	s.uninitialised = false
	for _, p := range s.stateful() {
		if h := s.parts[p]; !h.initialised {
			if err := h.draw(p.init, s.options.Seed); err != nil {
				s.uninitialised = true
				return err
			}
		}
	}
	return nil
}

// draw gives a weight the same value whatever the mask is, but for a factor that keeps the variance of the layer's outputs.
func (h *held) draw(init Init, seed uint64) error {
	// A stream for each name keeps a parameter's values the same when others come or go.
	name := fnv.New64a()
	_, _ = name.Write([]byte(h.Name)) // never fails
	mask, err := h.givenMask()
	if mask == nil && err == nil {
		mask = randomMask(rand.New(rand.NewPCG(seed, ^name.Sum64())), h.Rows, h.Cols, h.storage.Kept)
	}
	if err == nil {
		err = h.SetMask(mask)
	}
	if err != nil {
		return err
	}
	random, scale := rand.New(rand.NewPCG(seed, name.Sum64())), float32(math.Sqrt(float64(h.Size())/float64(max(h.storage.Kept, 1))))
	h.initialised = true
	return h.writeFloats(func(_ int, row []float32) {
		for i := range row {
			row[i] = scale * init(random, h.Rows, h.Cols)
		}
	})
}

// givenMask returns that of [Storage.Mask], if there is one.
func (h *held) givenMask() (*bitmask.Mask, error) {
	if h.storage.Mask == nil {
		return nil, nil
	}
	kept, err := h.storage.Mask()
	if err != nil {
		return nil, err
	}
	if int64(len(kept)) != h.Size() {
		return nil, fault.Input("the mask of %s has %d values for %dx%d weights", h.Name, len(kept), h.Rows, h.Cols)
	}
	return bitmask.FromBools(h.Rows, h.Cols, kept), nil
}

// randomMask shares the kept weights out evenly among the rows, so that no output is left without inputs.
func randomMask(random *rand.Rand, rows, cols int, kept int64) *bitmask.Mask {
	if kept == int64(rows)*int64(cols) {
		return bitmask.Full(rows, cols)
	}
	mask := bitmask.New(rows, cols)
	for r := range rows {
		row, count := mask.Row(r), kept/int64(rows-r)
		kept -= count
		for last := cols - int(count); last < cols; last++ { // Floyd's sampling
			column := random.IntN(last + 1)
			if row.Has(column) {
				column = last
			}
			row.Keep(column)
		}
	}
	return mask
}

// writeFloats replaces the values, whatever their type.
func (h *held) writeFloats(fill func(index int, row []float32)) error {
	values, dtype := make([]float32, h.Cols), store.FileTypes[h.Block.Values.DType]
	return h.Write(h.Block.Values, func(index int, row []byte) error {
		fill(index, values)
		dtype.Encode(row, values)
		return nil
	})
}

// initialize writes the constant tables, and marks the weights to be drawn when they are first needed.
func (s *Session) initialize() error {
	s.uninitialised, s.teacherLoaded, s.repacker.stale = true, false, true
	for _, h := range s.parts {
		h.initialised, h.Kept = false, 0
	}
	for _, c := range s.constants {
		if err := writeFloats(c.tensor, c.row); err != nil {
			return err
		}
	}
	return nil
}

func writeFloats(t kernels.Tensor, fill func(index int, row []float32)) error {
	return store.WriteRows(t, func(index int, row []byte) error {
		fill(index, element.View[float32](row))
		return nil
	})
}
