package gpu

import "github.com/espalier/espalier/kernels"

func init() { register(planTopK) }

func planTopK(p *plan, op *kernels.TopK) {
	const colsPerThread = 16
	p.add(launch{
		source: "topk.cu", kernel: "topk",
		grid: dim{x: op.X.Rows}, block: rowBlock(op.X.Cols, colsPerThread),
		arguments: []any{liveOf(op.Live, op.X.Rows), op.X, op.Index, op.LogProbability},
	})
}
