//go:build cuda

package gpu

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/espalier/espalier/internal/element"
	"github.com/espalier/espalier/kernels"
)

// The suite's matrices are too small for chunks above the least size, or for more chunks than a
// block has threads. A column has a mask word for each weight, and so gets there with few.
func TestSelectAcrossManyLargeChunks(t *testing.T) {
	const rows, levels = 110_000, 3
	dev := open(t, 0, kernels.AutoPrecision)
	dev.multiprocessors = 5
	weights := kernels.Scored{Values: place(t, dev, kernels.Float32, rows, 1), Mask: place(t, dev, kernels.Bit, rows, 1)}
	op := &kernels.Select{Parts: []kernels.SelectPart{{Scored: weights}}, Counts: place(t, dev, kernels.Int64, 1, 1)}

	// The lowest level goes whole, and the next up to a row in one of the last chunks.
	values, mask, want := make([]float32, rows*weights.Values.Stride), make([]uint32, rows), make([]uint32, rows)
	count := []int64{0}
	for r := range rows {
		values[r*weights.Values.Stride], mask[r], want[r] = float32(r%levels), 1, 1
		if r%levels == 0 || r%levels == 1 && r < rows-1000 {
			want[r] = 0
			count[0]++
		}
	}
	require.NoError(t, weights.Values.Buffer.Write(0, element.Bytes(values)))
	require.NoError(t, weights.Mask.Buffer.Write(0, element.Bytes(mask)))
	require.NoError(t, op.Counts.Buffer.Write(0, element.Bytes(count)))

	p, err := dev.plan(op, 0)
	require.NoError(t, err)
	chunks := p.launches[1].grid.x
	require.True(t, chunks > maskThreads && rows/chunks > 2*chunkUnit, "%d chunks", chunks)

	program, err := dev.Compile([]kernels.Op{op}, place(t, dev, kernels.Byte, 1, int(p.scratchBytes)))
	require.NoError(t, err)
	require.NoError(t, program.Run())
	require.NoError(t, weights.Mask.Buffer.Read(0, element.Bytes(mask)))
	for r := range rows {
		require.Equal(t, want[r], mask[r], "row %d", r)
	}
}
