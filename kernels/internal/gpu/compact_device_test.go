//go:build cuda

package gpu

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/espalier/espalier/internal/element"
	"github.com/espalier/espalier/kernels"
)

// The suite's matrices pass through scratch at once. This one takes two turns, and is so full that the
// second part's compact place overlaps both its own dense place and that of the first.
func TestCompactInSeveralParts(t *testing.T) {
	const cols, rows = 1024, compactFloats/1024 + 40
	dev := open(t, 0, kernels.AutoPrecision)
	p := kernels.Parameter{Grad: place(t, dev, kernels.Float32, rows, cols), Starts: place(t, dev, kernels.Int64, 1, rows+1)}
	p.Mask = place(t, dev, kernels.Bit, rows, cols)
	dense, mask, starts := make([]float32, rows*cols), make([]uint32, rows*cols/32), make([]int64, rows+1)
	var kept []float32
	for i := range dense {
		if i%61 != 0 {
			dense[i], kept = float32(i), append(kept, float32(i))
			mask[i/32] |= 1 << (i % 32)
		}
		starts[i/cols+1] = int64(len(kept))
	}
	require.NoError(t, p.Grad.Buffer.Write(0, element.Bytes(dense)))
	require.NoError(t, p.Mask.Buffer.Write(0, element.Bytes(mask)))
	require.NoError(t, p.Starts.Buffer.Write(0, element.Bytes(starts)))

	scratch := place(t, dev, kernels.Byte, 1, 4*compactFloats)
	for turn, want := range [][]float32{kept, dense} {
		program, err := dev.Compile([]kernels.Op{&kernels.Compact{Parameters: []kernels.Parameter{p}, Undo: turn == 1}}, scratch)
		require.NoError(t, err)
		require.NoError(t, program.Run())
		got := make([]float32, len(want))
		require.NoError(t, p.Grad.Buffer.Read(0, element.Bytes(got)))
		require.True(t, slices.Equal(want, got), "turn %d", turn)
	}
	_, err := dev.Compile([]kernels.Op{&kernels.GradNorm{
		Parameters: []kernels.Parameter{p}, Norm: place(t, dev, kernels.Float32, 1, 1),
	}}, scratch)
	require.ErrorContains(t, err, "only on the dense layout")
}
