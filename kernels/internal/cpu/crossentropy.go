package cpu

// #include "ops.h"
import "C"

import "github.com/espalier/espalier/kernels"

func init() {
	register(func(p *program, op *kernels.CrossEntropy) C.struct_call {
		return call(p, &C.espalier_crossentropy, C.struct_crossentropy{
			live: live(op.Live), logits: matrix(op.Logits), losses: matrix(op.Losses), labels: integers(op.Labels),
			scale: floats(op.Scale), smoothing: C.float(op.Smoothing),
		})
	}, nil)
}
