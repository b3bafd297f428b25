package gpu

import "github.com/espalier/espalier/kernels"

func init() { register(planCopy) }

// copyRows is the twin of Rows: a tensor of any type, as rows of units.
type copyRows struct {
	data   address
	stride int64
}

func planCopy(p *plan, op *kernels.Copy) {
	const threads = 256
	kernel, unitBits, rowBits := "copy_quads", int64(128), int64(op.X.Cols)*int64(op.X.DType.Bits())
	if op.X.DType == kernels.Bit {
		// A mask owns all of a row's last word.
		kernel, unitBits, rowBits = "copy_words", 32, roundUp(rowBits, 32)
	}
	rowsOf := func(t kernels.Tensor) copyRows { return copyRows{addressOf(t), t.StrideBytes() * 8 / unitBits} }
	units := ceilDiv(rowBits, unitBits)
	p.add(launch{
		source: "copy.cu", kernel: kernel,
		grid: p.strideGrid(int64(op.X.Rows)*units, threads), block: dim{x: threads},
		arguments: []any{rowsOf(op.X), rowsOf(op.Out), op.X.Rows, int(units), int(rowBits % unitBits)},
	})
}
