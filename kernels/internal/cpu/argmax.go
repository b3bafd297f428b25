package cpu

// #include "ops.h"
import "C"

import "github.com/espalier/espalier/kernels"

func init() {
	register(func(p *program, op *kernels.ArgMax) C.struct_call {
		return exactCall(p, &C.espalier_argmax, C.struct_argmax{live: live(op.Live), x: matrix(op.X), index: integers(op.Index)})
	}, nil)
}
