package gpu

import "github.com/espalier/espalier/kernels"

// The twins of Method in lines.cu.
const (
	reduceLines = iota
	maxGradLines
	softmaxLines
	softmaxGradLines
)

// A lineOp is the twin of LineOp.
type lineOp struct {
	live                  live
	start, length         address
	x, grad, out          matrix
	method                int32
	max, log, accumulates bool
}

func init() {
	register(func(p *plan, op *kernels.Reduce) {
		p.alongLines(op.Lines, lineOp{
			method: reduceLines, max: op.Max, accumulates: op.Accumulate, x: matrixOf(op.X), out: matrixOf(op.Out),
		})
	})
	register(func(p *plan, op *kernels.MaxGrad) {
		p.alongLines(op.Lines, lineOp{
			method: maxGradLines, accumulates: op.Accumulate, x: matrixOf(op.X), grad: matrixOf(op.DOut), out: matrixOf(op.DX),
		})
	})
	register(func(p *plan, op *kernels.Softmax) {
		p.alongLines(op.Lines, lineOp{method: softmaxLines, log: op.Log, x: matrixOf(op.X), out: matrixOf(op.Y)})
	})
	register(func(p *plan, op *kernels.SoftmaxGrad) {
		p.alongLines(op.Lines, lineOp{
			method: softmaxGradLines, log: op.Log, accumulates: op.Accumulate,
			x: matrixOf(op.Y), grad: matrixOf(op.DY), out: matrixOf(op.DX),
		})
	})
}

func (p *plan) alongLines(lines kernels.Lines, op lineOp) {
	const threads = 256
	l := launch{source: "lines.cu", block: dim{x: threads}}
	if spans := lines.Spans; spans.Start.IsZero() {
		op.live = liveOf(lines.Live, int(op.x.rows))
		l.kernel, l.grid, l.arguments = "along_rows", p.strideGrid(int64(op.x.rows)*warpSize, threads), []any{op}
	} else {
		op.live, op.start, op.length = liveOf(lines.Live, spans.Start.Cols), addressOf(spans.Start), addressOf(spans.Length)
		width := min(ceilPowerOfTwo(int(op.x.cols)), warpSize)
		slabs := ceilDiv(int(op.x.cols), width)
		l.kernel, l.grid, l.arguments = "down_sequences", dim{x: spans.Start.Cols * slabs}, []any{op, width, slabs}
	}
	p.add(l)
}
