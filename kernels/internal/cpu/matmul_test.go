package cpu

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/espalier/espalier/internal/element"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/kernels/internal/ref"
)

// A layer is larger than those of the conformance suite, to cross this back end's own block sizes.
type layer struct {
	rows, in, out int
	sparsity      float64
	kernels       string // of the three products
}

// run returns the results of the products, with every fused step that keeps them exact, and the
// kernels that ran.
func (l layer) run(r *rig) (results [][]float32, ran []string) {
	y, dx, dw := r.products(l.rows, r.weights(l.out, l.in, l.sparsity))
	y.Bias, y.ReLU, y.Residual = r.floats(1, l.out), true, r.floats(l.rows, l.out)
	dx.Gate, dx.Accumulate = r.floats(l.rows, l.in), true
	dw.DBias = r.floats(1, l.out)
	for _, op := range []kernels.Op{y, dx, dw} {
		profiler, profiled := r.dev.(kernels.Profiler)
		if profiled {
			profiler.StartProfile()
		}
		r.run(op)
		if profiled {
			ran = append(ran, strings.Fields(profiler.StopProfile()[0].Kernel)[1])
		}
	}
	for _, t := range []kernels.Tensor{y.Y, dx.DX, dw.DW, dw.DBias} {
		results = append(results, element.View[float32](r.read(t)))
	}
	return results, ran
}

func TestLargeProductsAreExact(t *testing.T) {
	for _, l := range []layer{
		{53, 1100, 290, 0.3, "dense dense dense"},
		{50, 70, 1100, 0, "dense dense dense"},
		{601, 259, 263, 0.1, "dense dense dense"},
		{7, 530, 131, 0.3, "thin dense dense"},
		{1, 530, 300, 0.92, "sparse sparse dense"},
		{2, 8200, 20, 0.3, "dense dense dense"},
		{59, 270, 1301, 0.99, "sparse sparse sparse"},
		{135, 801, 790, 0.95, "sparse sparse sparse"},
		{601, 259, 263, 0.9, "sparse sparse sparse"},
		{509, 513, 511, 0.75, "sparse sparse sparse"},
		{2100, 101, 99, 0.98, "sparse sparse sparse"},
		{70, 300, 300, 1, "sparse sparse sparse"},
	} {
		t.Run(fmt.Sprintf("%dx%dx%d/%v", l.rows, l.in, l.out, l.sparsity), func(t *testing.T) {
			want, _ := l.run(newRig(t, ref.Open(kernels.FP32)))
			eachFamily(t, func(t *testing.T, precision kernels.Precision) {
				for _, threads := range []int{1, 5} {
					got, ran := l.run(newRig(t, open(t, Options{Precision: precision, Threads: threads})))
					require.Equal(t, l.kernels, strings.Join(ran, " "))
					for i, name := range []string{"Y", "DX", "DW", "DBias"} {
						require.True(t, slices.Equal(want[i], got[i]), "%s on %d threads", name, threads)
					}
				}
			})
		})
	}
}
