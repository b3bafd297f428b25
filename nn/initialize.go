package nn

import (
	"hash/fnv"
	"math/rand/v2"

	"github.com/espalier/espalier/internal/element"
	"github.com/espalier/espalier/kernels"
)

// draw writes the starting weights, unless that has been done or a load has made it needless.
func (s *Session) draw() error {
	if !s.undrawn {
		return nil
	}
	s.undrawn = false
	for _, p := range s.parameters.list {
		// A stream for each name keeps a parameter's values the same when others come or go.
		name := fnv.New64a()
		_, _ = name.Write([]byte(p.name)) // never fails
		random := rand.New(rand.NewPCG(s.options.Seed, name.Sum64()))
		err := writeFloats(s.State(p).Values, func(_ int, row []float32) {
			for i := range row {
				row[i] = p.init(random, p.rows, p.cols)
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// initialize writes full masks and constant tables, and sees to it that nothing finds the weights undrawn.
func (s *Session) initialize() error {
	s.undrawn, s.taught = true, false
	s.weights.beforeAccess = func(bool) error { return s.draw() }
	for _, p := range s.parameters.list {
		if p.IsMatrix() {
			if err := keepAll(s.State(p).Mask); err != nil {
				return err
			}
		}
	}
	for _, c := range s.constants {
		if err := writeFloats(c.tensor, c.row); err != nil {
			return err
		}
	}
	s.upkeep.stale = true
	return nil
}

func writeFloats(t kernels.Tensor, fill func(index int, row []float32)) error {
	return writeRows(t, func(index int, row []byte) error {
		fill(index, element.View[float32](row))
		return nil
	})
}

func keepAll(mask kernels.Tensor) error {
	return writeRows(mask, func(_ int, row []byte) error {
		for i := range row {
			row[i] = 0xFF
		}
		return nil
	})
}
