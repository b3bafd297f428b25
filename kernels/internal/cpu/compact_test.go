package cpu

import (
	"bytes"
	"fmt"
	"math/bits"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/espalier/espalier/internal/element"
	"github.com/espalier/espalier/kernels"
)

// starts are those of the compact layout.
func (r *rig) starts(mask kernels.Tensor) kernels.Tensor {
	words, each, kept := element.View[uint32](r.read(mask)), mask.Stride/32, int64(0)
	return filled(r, r.blank(kernels.Int64, 1, mask.Rows+1), func(row int) int64 {
		if row > 0 && row <= mask.Rows {
			for _, word := range words[(row-1)*each:][:each] {
				kept += int64(bits.OnesCount32(word))
			}
		}
		return kept
	})
}

// train makes an update of the layer, and returns its state and what its products then give.
func (l layer) train(r *rig, compact bool) (results [][]byte) {
	p := kernels.Parameter{Weights: r.weights(l.out, l.in, l.sparsity), Mean: r.floats(l.out, l.in), Decay: true}
	y, dx, dw := r.products(l.rows, p.Weights)
	p.Grad = dw.DW
	r.run(&kernels.ApplyMask{Parameters: []kernels.Parameter{p}})
	move := func(undo bool) {
		if compact {
			r.run(&kernels.Compact{Parameters: []kernels.Parameter{p}, Undo: undo})
		}
	}
	if compact {
		p.Starts = r.starts(p.Mask)
		dw.Starts = p.Starts
	}
	move(false)
	update := kernels.Update{Parameters: []kernels.Parameter{p}, Norm: r.scalar(1), Rate: r.scalar(0.013), WeightDecay: 0.1}
	r.run(dw, &kernels.SGD{Update: update, Momentum: 0.9}, y, dx)
	move(true)
	for _, t := range []kernels.Tensor{p.Values, p.Grad, p.Mean, y.Y, dx.DX} {
		results = append(results, r.read(t))
	}
	return results
}

func TestTheLayoutChangesNoBit(t *testing.T) {
	for _, l := range []layer{
		{rows: 601, in: 300, out: 263, sparsity: 0.3}, // dense, in several passes
		{rows: 601, in: 260, out: 263, sparsity: 0.9}, // sparse, in slices
		{rows: 64, in: 520, out: 270, sparsity: 0.7},  // with one sparse form
		{rows: 59, in: 272, out: 1301, sparsity: 0.99},
	} {
		t.Run(fmt.Sprintf("%dx%dx%d/%v", l.rows, l.in, l.out, l.sparsity), func(t *testing.T) {
			eachFamily(t, func(t *testing.T, precision kernels.Precision) {
				want := l.train(newRig(t, open(t, Options{Precision: precision, Threads: 1})), false)
				got := l.train(newRig(t, open(t, Options{Precision: precision, Threads: 3})), true)
				for i, name := range []string{"Values", "Grad", "Mean", "Y", "DX"} {
					require.True(t, bytes.Equal(want[i], got[i]), name)
				}
			})
		})
	}
}
