package gpu

import "github.com/espalier/espalier/kernels"

func init() { register(planWindow) }

func planWindow(p *plan, op *kernels.Window) {
	const threads = 256
	begin, end := 0, op.Out.Cols
	if op.Accumulate && op.Index.IsZero() { // the other columns would only have zero added
		begin, end = max(-op.First, 0), min(op.X.Cols-op.First, end)
	}
	p.add(launch{
		source: "window.cu", kernel: "window",
		grid: p.strideGrid(int64(op.X.Rows)*int64(end-begin), threads), block: dim{x: threads},
		arguments: []any{liveOf(op.Live, op.X.Rows), op.X, op.First, addressOf(op.Index), op.Accumulate, begin, end - begin, op.Out},
	})
}
