package gpu

import "github.com/espalier/espalier/kernels"

func init() { register(planElementwise) }

// broadcast is the twin of Broadcast.
type broadcast struct {
	values matrix
	index  address
}

func broadcastOf(b kernels.Broadcast) broadcast {
	return broadcast{matrixOf(b.Values), addressOf(b.Index)}
}

func planElementwise(p *plan, op *kernels.Elementwise) {
	const threads, width = 256, 4
	p.add(launch{
		source: "elementwise.cu", kernel: "elementwise",
		grid:  p.strideGrid(int64(op.Out.Rows)*int64(ceilDiv(op.Out.Cols, width)), threads),
		block: dim{x: threads},
		arguments: []any{
			liveOf(op.Live, op.Out.Rows), int(op.Function), op.Slope,
			broadcastOf(op.X), broadcastOf(op.Factor), broadcastOf(op.Add), op.Scale, op.Shift, op.Out,
		},
	})
}
