package gpu

import "github.com/espalier/espalier/kernels"

func init() { register(planPointwise) }

func planPointwise(p *plan, op *kernels.Pointwise) {
	const threads, width = 256, 4
	p.add(launch{
		source: "pointwise.cu", kernel: "pointwise",
		grid:      p.strideGrid(int64(op.X.Rows)*int64(ceilDiv(op.X.Cols, width)), threads),
		block:     dim{x: threads},
		arguments: []any{liveOf(op.Live, op.X.Rows), op.X, op.Gate, op.Dropout, op.Add, op.Out},
	})
}
