package ref

import (
	"fmt"
	"iter"
	"slices"

	"github.com/espalier/espalier/internal/element"
	"github.com/espalier/espalier/kernels"
)

func init() { register(compact) }

func compact(_ *device, op *kernels.Compact) error {
	for _, p := range op.Parameters {
		places, err := placesOf(p.Mask, p.Mask, p.Starts)
		if err != nil {
			return err
		}
		for _, t := range []kernels.Tensor{p.Grad, p.Mean, p.Variance} {
			if t.IsZero() || !isCompact(p.Starts) {
				continue
			}
			words := element.View[uint32](bytesOf(t))[:t.Rows*t.Cols]
			before := slices.Clone(words)
			if op.Undo {
				clear(words)
			}
			for weight, at := range places {
				from, to := weight.row*t.Cols+weight.col, at.row*t.Cols+at.col
				if op.Undo {
					from, to = to, from
				}
				words[to] = before[from]
			}
		}
	}
	return nil
}

type cell struct{ row, col int }

func isCompact(starts kernels.Tensor) bool { return !starts.IsZero() && vector[int64](starts)[0] != -1 }

// placesOf yields each kept weight of a matrix shaped like t, and the cell that holds its gradient and
// moments. It holds the caller to starts that suit the mask, on which the other back ends rely.
func placesOf(t, maskTensor, starts kernels.Tensor) (iter.Seq2[cell, cell], error) {
	kept, compact := bits(maskTensor), isCompact(starts)
	if compact {
		want := make([]int64, t.Rows+1)
		for r := range t.Rows {
			want[r+1] = want[r]
			for c := range t.Cols {
				if kept.at(r, c) {
					want[r+1]++
				}
			}
		}
		if got := vector[int64](starts); !slices.Equal(got, want) {
			return nil, fmt.Errorf("the starts of a matrix %v do not count the bits of its mask", t)
		}
	}
	return func(yield func(weight, at cell) bool) {
		count := 0
		for r, c := range cells(t) {
			if !kept.at(r, c) {
				continue
			}
			at := cell{r, c}
			if compact {
				at = cell{count / t.Cols, count % t.Cols}
			}
			if count++; !yield(cell{r, c}, at) {
				return
			}
		}
	}, nil
}
