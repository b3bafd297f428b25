package cpu

// #include "ops.h"
import "C"

import "github.com/espalier/espalier/kernels"

func init() {
	register(func(p *program, op *kernels.Matmul) C.struct_call {
		return call(p, &C.espalier_matmul, C.struct_matmul{
			live: live(op.Live), x: matrix(op.X), w: p.factor(op.W), bias: floats(op.Bias), relu: C.bool(op.ReLU),
			dropout: dropout(op.Dropout), residual: matrix(op.Residual), y: matrix(op.Y),
		})
	}, nil)
	register(func(p *program, op *kernels.MatmulInputGrad) C.struct_call {
		return call(p, &C.espalier_matmul_input_grad, C.struct_matmul_input_grad{
			live: live(op.Live), dy: matrix(op.DY), w: p.factor(op.W), gate: matrix(op.Gate), dx: matrix(op.DX),
			accumulate: C.bool(op.Accumulate),
		})
	}, nil)
	register(func(p *program, op *kernels.MatmulWeightGrad) C.struct_call {
		w := p.factor(op.W)
		w.starts = starts(op.Starts)
		return call(p, &C.espalier_matmul_weight_grad, C.struct_matmul_weight_grad{
			live: live(op.Live), dy: matrix(op.DY), x: matrix(op.X), w: w, dw: matrix(op.DW),
			d_bias: floats(op.DBias), whole: C.bool(op.Whole), sliced: sliceBytes(op) > 0,
		})
	}, func(op *kernels.MatmulWeightGrad) int64 { return max(sliceBytes(op), sparseSliceBytes(op)) })
}

// sliceBytes is the room for a partial gradient from each slice of the rows, or 0 where the
// gradient is large enough to be shared among threads as it is.
func sliceBytes(op *kernels.MatmulWeightGrad) int64 {
	const largest = 1 << 16
	out, in, slices := op.DW.Rows, roundUp(op.DW.Cols, 16), divideUp(op.DY.Rows, C.SLICE_ROWS)
	if out*in > largest || slices == 1 {
		return 0
	}
	return int64(slices) * int64(out*in+roundUp(out, 16)) * 4
}

// sparseSliceBytes is sliceBytes for the kernel that computes only the kept weights' gradients.
func sparseSliceBytes(op *kernels.MatmulWeightGrad) int64 {
	out, in := C.int(op.DW.Rows), C.int(op.DW.Cols)
	slices := int64(C.sampled_slices(out, in, C.int(op.DY.Rows)))
	if slices == 1 || op.Whole || op.W.Mask.IsZero() {
		return 0
	}
	return slices * int64(tiles(op.DW)) * int64(C.sampled_tile_floats(out, in)) * 4
}

// factor is weights for a product, which must have its packed form.
func (p *program) factor(w kernels.Weights) C.struct_weights {
	converted := p.weights(w)
	p.require(converted.packed != nil || converted.packed_bytes == 0, "the weights have no packed form")
	return converted
}
