package prune

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/espalier/espalier/internal/fault"
)

// read returns the source's values for m, which are of the given kind. Only an optional source may
// have none.
func (s Source[T]) read(kind string, m matrix, optional bool) ([]T, error) {
	values, err := s.Read(m.Parameter)
	if err != nil {
		return nil, fmt.Errorf("reading the %s of %s: %w", kind, m.Name(), err)
	}
	if int64(len(values)) != m.Size() && (values != nil || !optional) {
		return nil, fault.Input("the %s of %s: there are %d values for %dx%d weights", kind, m.Name(), len(values), m.rows, m.cols)
	}
	return values, nil
}

func (r *ranking) writeScores() error {
	const pieceSize = 1 << 18 // values in one copy to the device
	var piece []float32
	for i, m := range r.matrices {
		values, err := r.config.Scores.read("scores", m, false)
		if err != nil {
			return err
		}
		if at := slices.IndexFunc(values, func(v float32) bool { return math.IsNaN(float64(v)) }); at >= 0 {
			return fault.Input("the scores of %s have NaN in row %d, column %d", m.Name(), at/m.cols, at%m.cols)
		}
		scores := r.scores[i]
		step, padding := max(1, pieceSize/scores.Stride), make([]float32, scores.Stride-m.cols)
		for first := 0; first < m.rows; first += step {
			rows := min(step, m.rows-first)
			piece = piece[:0]
			for row := range slices.Chunk(values[first*m.cols:][:rows*m.cols], m.cols) {
				piece = append(append(piece, row...), padding...)
			}
			if err := write(scores.RowRange(first, rows), piece...); err != nil {
				return err
			}
		}
	}
	return nil
}

// applyMasks prunes what the supplied masks do not keep. Its note tells of matrices that had none.
func (p *Pruner) applyMasks() (note string, err error) {
	var without []string
	for _, m := range p.matrices {
		keep, err := p.config.Masks.read("mask", m, true)
		if err == nil && keep != nil {
			err = p.narrow(m, keep)
		}
		if err != nil {
			return "", err
		}
		if keep == nil {
			without = append(without, m.Name())
		}
	}
	if len(without) == 0 {
		return "", nil
	}
	note = fmt.Sprintf("%s has no mask for %d of the %d matrices, such as %s",
		cmp.Or(p.config.Masks.Name, "the source of masks"), len(without), len(p.matrices), without[0])
	if len(without) == len(p.matrices) {
		return "", fault.Input("%s", note)
	}
	return note, nil
}

func (p *Pruner) narrow(m matrix, keep []bool) error {
	mask, err := p.session.Mask(m.Parameter)
	if err != nil {
		return err
	}
	for i, kept := range keep {
		if !kept {
			mask.SetB(i, false)
		}
	}
	return p.session.SetMask(m.Parameter, mask)
}
