package cpu

// #include "softmaxmean.h"
import "C"

import "github.com/espalier/espalier/kernels"

func init() {
	register(func(p *program, op *kernels.SoftmaxMean) C.struct_call {
		p.requireTasks(op.Out.Rows, op.Out.Cols, "sequences", "columns")
		return call(p, &C.espalier_softmax_mean, C.struct_softmax_mean{
			live: live(op.Live), start: integers(op.Spans.Start), length: integers(op.Spans.Length), first: C.int32_t(op.First),
			scores: matrix(op.Scores), values: matrix(op.Values), log_sum: matrix(op.LogSum), out: matrix(op.Out),
		})
	}, nil)
}
