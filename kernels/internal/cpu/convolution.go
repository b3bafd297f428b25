package cpu

// #include "convolution.h"
import "C"

import "github.com/espalier/espalier/kernels"

func init() {
	register(func(p *program, op *kernels.Unfold) C.struct_call {
		return call(p, &C.espalier_unfold, C.struct_unfold{
			live: live(op.Live), owners: integers(op.Owners), width: C.int32_t(op.Width), narrow: matrix(op.X), wide: matrix(op.Out),
		})
	}, nil)
	register(func(p *program, op *kernels.UnfoldGrad) C.struct_call {
		return call(p, &C.espalier_unfold, C.struct_unfold{
			live: live(op.Live), owners: integers(op.Owners), width: C.int32_t(op.Width), narrow: matrix(op.DX), wide: matrix(op.DOut),
			gradient: true, accumulate: C.bool(op.Accumulate),
		})
	}, nil)
}
