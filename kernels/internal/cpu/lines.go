package cpu

// #include "lines.h"
import "C"

import "github.com/espalier/espalier/kernels"

func init() {
	register(func(p *program, op *kernels.Reduce) C.struct_call {
		return alongLines(p, op.Lines, C.struct_line_op{
			method: C.LINE_REDUCE, max: C.bool(op.Max), accumulate: C.bool(op.Accumulate), x: matrix(op.X), out: matrix(op.Out),
		})
	}, nil)
	register(func(p *program, op *kernels.MaxGrad) C.struct_call {
		return alongLines(p, op.Lines, C.struct_line_op{
			method: C.LINE_MAX_GRAD, accumulate: C.bool(op.Accumulate), x: matrix(op.X), grad: matrix(op.DOut), out: matrix(op.DX),
		})
	}, nil)
	register(func(p *program, op *kernels.Softmax) C.struct_call {
		return alongLines(p, op.Lines, C.struct_line_op{
			method: C.LINE_SOFTMAX, log: C.bool(op.Log), x: matrix(op.X), out: matrix(op.Y),
		})
	}, nil)
	register(func(p *program, op *kernels.SoftmaxGrad) C.struct_call {
		return alongLines(p, op.Lines, C.struct_line_op{
			method: C.LINE_SOFTMAX_GRAD, log: C.bool(op.Log), accumulate: C.bool(op.Accumulate),
			x: matrix(op.Y), grad: matrix(op.DY), out: matrix(op.DX),
		})
	}, nil)
}

func alongLines(p *program, lines kernels.Lines, arguments C.struct_line_op) C.struct_call {
	arguments.live = live(lines.Live)
	if spans := lines.Spans; !spans.Start.IsZero() {
		p.requireTasks(spans.Start.Cols, int(arguments.x.cols), "sequences", "columns")
		arguments.start, arguments.length = integers(spans.Start), integers(spans.Length)
		arguments.sequences = C.int32_t(spans.Start.Cols)
	}
	return call(p, &C.espalier_lines, arguments)
}
