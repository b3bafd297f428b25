package gpu

import "github.com/espalier/espalier/kernels"

func init() { register(planFill) }

func planFill(p *plan, op *kernels.Fill) {
	const threads = 256
	words := int64(op.Out.Cols / 4)
	p.add(launch{
		source: "fill.cu", kernel: "fill",
		grid: p.strideGrid(ceilDiv(words, 4), threads), block: dim{x: threads},
		arguments: []any{addressOf(op.Out), words, op.Word},
	})
}
