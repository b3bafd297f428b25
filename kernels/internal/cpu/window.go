package cpu

// #include "window.h"
import "C"

import "github.com/espalier/espalier/kernels"

func init() {
	register(func(p *program, op *kernels.Window) C.struct_call {
		return call(p, &C.espalier_window, C.struct_window{
			live: live(op.Live), x: matrix(op.X), out: matrix(op.Out), first: C.int64_t(op.First),
			index: integers(op.Index), accumulate: C.bool(op.Accumulate),
		})
	}, nil)
}
