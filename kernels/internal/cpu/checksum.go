package cpu

// #include "ops.h"
import "C"

import "github.com/espalier/espalier/kernels"

func init() {
	register(func(p *program, op *kernels.Checksum) C.struct_call {
		words := make([]C.struct_matrix, len(op.Tensors))
		for i, t := range op.Tensors {
			words[i] = matrix(t)
			words[i].cols = C.int32_t(divideUp(t.Cols*t.DType.Bits(), 32))
		}
		return call(p, &C.espalier_checksum, C.struct_checksum{
			words: hold(p, words...), pieces: p.pieces(op.Tensors, 0), sum: (*C.uint64_t)(address(op.Sum)),
		})
	}, nil)
}
