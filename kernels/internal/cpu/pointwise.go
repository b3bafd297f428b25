package cpu

// #include "ops.h"
import "C"

import "github.com/espalier/espalier/kernels"

func init() {
	register(func(p *program, op *kernels.Pointwise) C.struct_call {
		return call(p, &C.espalier_pointwise, C.struct_pointwise{
			live: live(op.Live), x: matrix(op.X), gate: matrix(op.Gate), add: matrix(op.Add), out: matrix(op.Out),
			dropout: dropout(op.Dropout),
		})
	}, nil)
}
