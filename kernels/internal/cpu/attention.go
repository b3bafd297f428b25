package cpu

// #include "ops.h"
import "C"

import "github.com/espalier/espalier/kernels"

func init() {
	register(func(p *program, op *kernels.Attention) C.struct_call {
		return call(p, &C.espalier_attention, attention(p, op))
	}, nil)
	register(func(p *program, op *kernels.AttentionGrad) C.struct_call {
		arguments := attention(p, &op.Attention)
		arguments.d_out, arguments.dq = matrix(op.DOut), matrix(op.DQ)
		arguments.dk, arguments.dv = matrix(op.DK), matrix(op.DV)
		return call(p, &C.espalier_attention, arguments)
	}, nil)
}

func attention(p *program, op *kernels.Attention) C.struct_attention {
	p.requireTasks(op.Queries.Start.Cols, op.Heads, "sequences", "heads")
	spans := func(s kernels.Spans) C.struct_spans {
		return C.struct_spans{start: integers(s.Start), length: integers(s.Length)}
	}
	return C.struct_attention{
		live: live(op.Live), queries: spans(op.Queries), keys: spans(op.Keys),
		sequences: C.int32_t(op.Queries.Start.Cols), heads: C.int32_t(op.Heads), causal: C.bool(op.Causal),
		q: matrix(op.Q), k: matrix(op.K), v: matrix(op.V), out: matrix(op.Out), log_sum: matrix(op.LogSum),
	}
}
