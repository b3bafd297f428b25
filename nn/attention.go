package nn

import "github.com/espalier/espalier/kernels"

// Attend returns scaled dot-product attention with the given number of heads. The queries of each
// example see that example's keys. No matrix of scores is stored.
func Attend(queries, keys, values Value, heads int) Value {
	return attend(queries, keys, values, heads, false)
}

// AttendCausally is Attend where each query sees only the keys up to its own position.
func AttendCausally(queries, keys, values Value, heads int) Value {
	return attend(queries, keys, values, heads, true)
}

func attend(q, k, v Value, heads int, causal bool) Value {
	if standIn, failed := refused("attention", q, k, v); failed {
		return standIn
	}
	g := q.rows.graph
	if causal {
		q.rows.match("causal attention", k.rows)
	}
	pairRows("attention", "attention", k, v)
	q, k, v = q.operand(), k.operand(), v.operand()
	y, op := recordAttention(q, k.rows.sequences(), k.tensor, v.tensor, heads, causal)
	y.trained = q.trained || k.trained || v.trained

	g.onBackward(y, func(grad kernels.Tensor) {
		dq, doneQ := q.overwritten()
		dk, doneK := k.overwritten()
		dv, doneV := v.overwritten()
		g.Record(&kernels.AttentionGrad{Attention: op, DOut: grad, DQ: dq, DK: dk, DV: dv})
		doneQ()
		doneK()
		doneV()
	})
	return y
}

func recordAttention(q Value, spans kernels.Spans, k, v kernels.Tensor, heads int, causal bool) (Value, kernels.Attention) {
	g, r := q.rows.graph, q.rows
	y := r.value("attention", q.tensor.DType, q.Width(), false)
	op := kernels.Attention{
		Live: g.inputs.liveExamples(), Queries: r.sequences(), Keys: spans, Heads: heads, Causal: causal,
		Q: q.tensor, K: k, V: v, Out: y.tensor, LogSum: r.temporary("attention sums", kernels.Float32, max(heads, 1)),
	}
	recorded := op
	g.Record(&recorded)
	return y, op
}
