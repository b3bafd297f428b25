package cpu

// #include "ops.h"
import "C"

import "github.com/espalier/espalier/kernels"

func init() {
	register(func(p *program, op *kernels.Sum) C.struct_call {
		return call(p, &C.espalier_sum, C.struct_sum{live: live(op.Live), x: matrix(op.X), out: floats(op.Out)})
	}, nil)
}
