package gpu

import "github.com/espalier/espalier/kernels"

func init() { register(planSoftmaxMean) }

func planSoftmaxMean(p *plan, op *kernels.SoftmaxMean) {
	sequences, slabs := op.Out.Rows, ceilDiv(op.Out.Cols, warpSize)
	p.add(launch{
		source: "softmaxmean.cu", kernel: "softmax_mean", grid: dim{x: sequences * slabs}, block: dim{x: 256},
		arguments: []any{
			liveOf(op.Live, sequences), addressOf(op.Spans.Start), addressOf(op.Spans.Length), op.First, slabs,
			op.Scores, op.Values, op.LogSum, op.Out,
		},
	})
}
