package cpu

// #include "ops.h"
import "C"

import "github.com/espalier/espalier/kernels"

func init() {
	register(func(p *program, op *kernels.Transposable) C.struct_call {
		return exactCall(p, &C.espalier_transposable, C.struct_leaders{scored: scored(op.Scoring, op.Scored), out: matrix(op.Out)})
	}, nil)
}
