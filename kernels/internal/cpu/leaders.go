package cpu

// #include "ops.h"
import "C"

import "github.com/espalier/espalier/kernels"

func init() {
	register(func(p *program, op *kernels.Leaders) C.struct_call {
		return exactCall(p, &C.espalier_leaders, C.struct_leaders{
			scored: scored(op.Scoring, op.Scored), n: C.int32_t(op.N), m: C.int32_t(op.M), out: matrix(op.Out),
		})
	}, nil)
}
