package gpu

import "github.com/espalier/espalier/kernels"

func init() {
	register(func(p *plan, op *kernels.Unfold) {
		p.unfolding("unfold", op.Out, liveOf(op.Live, op.X.Rows), addressOf(op.Owners), op.Width, op.X, op.Out)
	})
	register(func(p *plan, op *kernels.UnfoldGrad) {
		p.unfolding("unfold_grad", op.DX, liveOf(op.Live, op.DX.Rows), addressOf(op.Owners), op.Width, op.DOut, op.Accumulate, op.DX)
	})
}

// unfolding launches a kernel with a thread for each element of its result.
func (p *plan) unfolding(kernel string, result kernels.Tensor, arguments ...any) {
	const threads = 256
	p.add(launch{
		source: "convolution.cu", kernel: kernel, arguments: arguments,
		grid: p.strideGrid(int64(result.Rows)*int64(result.Cols), threads), block: dim{x: threads},
	})
}
