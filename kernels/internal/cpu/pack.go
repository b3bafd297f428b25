package cpu

// #include "ops.h"
import "C"

import "github.com/espalier/espalier/kernels"

func init() {
	register(func(p *program, op *kernels.Pack) C.struct_call {
		list := make([]kernels.Parameter, len(op.Weights))
		for i, w := range op.Weights {
			list[i].Weights = w
		}
		return call(p, &C.espalier_pack, p.parameters(list, unchanged))
	}, nil)
}

func (d *device) PackedBytes(int, int, bool) int64 { return 0 }

func (p *program) weights(w kernels.Weights) C.struct_weights {
	return C.struct_weights{values: matrix(w.Values), mask: matrix(w.Mask)}
}
