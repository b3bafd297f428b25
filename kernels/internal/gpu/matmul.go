package gpu

import "github.com/espalier/espalier/kernels"

func init() {
	register(planMatmul)
	register(planMatmulInputGrad)
	register(planMatmulWeightGrad)
}

// A productKind is the value of PRODUCT in matmul.cuh.
type productKind int

const (
	forwardProduct productKind = iota
	inputGradProduct
	weightGradProduct
)

// A productShape is that of C[rows, cols] = A·B, with sums of depth terms.
type productShape struct{ rows, cols, depth int }

// productOperands is the twin of Product.
type productOperands struct {
	a, b     matrix
	live     live
	partials address // float32 [splits·rows, cols], if the sums are split
	// rowPartials is float32 [splits, rows], if the sums are split and A's rows are summed too.
	rowPartials address
}

// The twins of the epilogues.
type (
	forwardEpilogue struct {
		y, bias, residual matrix
		dropout           dropout
		relu              bool
	}
	inputGradEpilogue struct {
		dx, gate   matrix
		accumulate bool
	}
	weightGradEpilogue struct {
		dw, mask matrix
		dBias    address
	}
)

func planMatmul(p *plan, op *kernels.Matmul) {
	p.product(forwardProduct, productShape{op.Y.Rows, op.Y.Cols, op.X.Cols},
		productOperands{a: matrixOf(op.X), b: p.packedOf(op.W), live: liveOf(op.Live, op.X.Rows)},
		forwardEpilogue{matrixOf(op.Y), matrixOf(op.Bias), matrixOf(op.Residual), dropoutOf(op.Dropout), op.ReLU})
}

func planMatmulInputGrad(p *plan, op *kernels.MatmulInputGrad) {
	p.product(inputGradProduct, productShape{op.DX.Rows, op.DX.Cols, op.DY.Cols},
		productOperands{a: matrixOf(op.DY), b: p.packedOf(op.W), live: liveOf(op.Live, op.DY.Rows)},
		inputGradEpilogue{matrixOf(op.DX), matrixOf(op.Gate), op.Accumulate})
}

func planMatmulWeightGrad(p *plan, op *kernels.MatmulWeightGrad) {
	epilogue := weightGradEpilogue{dw: matrixOf(op.DW), dBias: addressOf(op.DBias)}
	if !op.Whole {
		epilogue.mask = matrixOf(op.W.Mask)
	}
	p.product(weightGradProduct, productShape{op.DW.Rows, op.DW.Cols, op.X.Rows},
		productOperands{a: matrixOf(op.DY), b: matrixOf(op.X), live: liveOf(op.Live, op.X.Rows)}, epilogue)
}

// product launches a block for each tile and split. Split sums meet in scratch memory, where a
// second kernel adds them in order and applies the epilogue.
func (p *plan) product(kind productKind, shape productShape, operands productOperands, epilogue any) {
	const joinThreads, joinCols = 256, 4
	s := p.schedule(shape)
	if s.splits > 1 {
		operands.partials = p.reserveMatrix(kernels.Float32, s.splits*shape.rows, shape.cols).data
		if kind == weightGradProduct {
			operands.rowPartials = p.reserve(4 * int64(s.splits) * int64(shape.rows))
		}
	}
	p.add(launch{
		source: s.source, defines: s.defines(kind), kernel: "matmul",
		grid: dim{x: s.tiles(shape), y: s.splits}, block: dim{x: s.threads}, shared: s.sharedBytes(),
		arguments: []any{operands, epilogue},
	})
	if s.splits > 1 {
		p.add(launch{
			source: "matmul_join.cu", defines: defines{"PRODUCT": int(kind)}, kernel: "matmul_join",
			grid:      p.strideGrid(int64(shape.rows)*int64(ceilDiv(shape.cols, joinCols)), joinThreads),
			block:     dim{x: joinThreads},
			arguments: []any{operands, epilogue, s.splits},
		})
	}
}
