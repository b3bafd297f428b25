package gpu

import (
	"slices"

	"github.com/espalier/espalier/kernels"
)

func init() { register(planCompact) }

// compactFloats bounds the scratch of [kernels.Compact], unless one row is longer.
const compactFloats = 1 << 20

// compactRows is the twin of Rows.
type compactRows struct {
	matrix, mask    matrix
	starts, scratch address
	first, end      int32
}

func planCompact(p *plan, op *kernels.Compact) {
	const threads, floatsPerThread = 256, 16
	height := func(mask kernels.Tensor) int { return max(1, min(mask.Rows, compactFloats/mask.Cols)) }
	var floats int64
	for _, one := range op.Parameters {
		floats = max(floats, int64(height(one.Mask)*one.Mask.Cols))
	}
	scratch := p.reserve(4 * floats)

	var launches []launch
	for _, one := range op.Parameters {
		for _, t := range []kernels.Tensor{one.Grad, one.Mean, one.Variance} {
			for first := 0; first < t.Rows; first += height(one.Mask) {
				count := min(height(one.Mask), t.Rows-first)
				rows := compactRows{matrixOf(t), matrixOf(one.Mask), addressOf(one.Starts), scratch, int32(first), int32(first + count)}
				add := func(kernel string, grid dim) {
					launches = append(launches, launch{
						source: "compact.cu", kernel: kernel, grid: grid, block: dim{x: threads},
						arguments: []any{rows, oneIf(op.Undo)},
					})
				}
				add("compact_rows", dim{x: ceilDiv(count, threads/warpSize)})
				add("compact_copy", p.strideGrid(ceilDiv(int64(count*t.Cols), floatsPerThread), threads))
			}
		}
	}
	// Rows move toward the start, so the first go first; on the way back, the last.
	if op.Undo {
		slices.Reverse(launches)
	}
	for _, l := range launches {
		p.add(l)
	}
}

// requireDense refuses the compact layout, which only [kernels.Compact] takes here.
func (p *plan) requireDense(starts kernels.Tensor) {
	if !starts.IsZero() {
		p.refuse("it has Starts, but a GPU computes only on the dense layout")
	}
}
