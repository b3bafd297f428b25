package cpu

// #include "ops.h"
import "C"

import "github.com/espalier/espalier/kernels"

func init() {
	register(func(p *program, op *kernels.Fill) C.struct_call {
		return call(p, &C.espalier_fill, C.struct_fill{
			out: (*C.uint32_t)(address(op.Out)), words: C.int64_t(op.Out.Cols / 4), word: C.uint32_t(op.Word),
		})
	}, nil)
}
