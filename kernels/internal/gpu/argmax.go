package gpu

import "github.com/espalier/espalier/kernels"

func init() { register(planArgMax) }

func planArgMax(p *plan, op *kernels.ArgMax) {
	const colsPerThread = 32
	p.add(launch{
		source: "argmax.cu", kernel: "argmax",
		grid: dim{x: op.X.Rows}, block: rowBlock(op.X.Cols, colsPerThread),
		arguments: []any{liveOf(op.Live, op.X.Rows), op.X, addressOf(op.Index)},
	})
}

// rowBlock is a block of whole warps for one row, as near to colsPerThread as a block's size allows.
func rowBlock(cols, colsPerThread int) dim {
	const mostThreads = 1024
	return dim{x: min(roundUp(ceilDiv(cols, colsPerThread), warpSize), mostThreads)}
}
