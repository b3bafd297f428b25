package gpu

import "github.com/espalier/espalier/kernels"

func init() { register(planGather) }

func planGather(p *plan, op *kernels.Gather) {
	p.eachQuad("gather.cu", "gather", op.Out,
		liveOf(op.Live, op.Out.Rows), storedOf(op.Weights()), addressOf(op.Index), op.Scale, op.Add, op.Dropout, op.Out)
}
