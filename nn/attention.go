package nn

import "github.com/espalier/espalier/kernels"

// Attention is scaled dot-product attention. The queries of each example see that example's keys. No matrix
// of scores is stored.
type Attention struct {
	Heads  int     // of the queries
	Causal bool    // a query sees only the keys up to its own position
	Scale  float64 // multiplies the dot products; zero means 1/√(the width of a head)
	Window int     // if not zero, a causal query sees only the last so many keys, its own included
	Bias   RelativeBias
	// Dropout is the share of the softmax's weights that a graph for training drops.
	Dropout float64
}

// Attend returns [Attention] with the given number of heads.
func Attend(queries, keys, values Value, heads int) Value {
	return Attention{Heads: heads}.Apply(queries, keys, values)
}

// AttendCausally is Attend where each query sees only the keys up to its own position.
func AttendCausally(queries, keys, values Value, heads int) Value {
	return Attention{Heads: heads, Causal: true}.Apply(queries, keys, values)
}

// Apply returns the weighted values for each query. Keys and values may be narrower than the queries: each
// of their heads then serves a group of neighbouring query heads. For the bias, an example's last
// query stands at the position of its last key.
func (a Attention) Apply(q, k, v Value) Value {
	if standIn, failed := a.refused("attention", q, k, v); failed {
		return standIn
	}
	g := q.rows.graph
	if a.Causal {
		q.rows.match("causal attention", k.rows)
	}
	pairRows("attention", "attention", k, v)
	q, k, v = q.operand(), k.operand(), v.operand()
	y, op, bias := a.record(q, k.rows.sequences(), k.tensor, v.tensor)
	trainsBias := a.Bias.Table != nil && !a.Bias.Table.Frozen()
	y.trained = q.trained || k.trained || v.trained || trainsBias

	g.onBackward(y, func(grad kernels.Tensor) {
		dq, doneQ := q.overwritten()
		dk, doneK := k.overwritten()
		dv, doneV := v.overwritten()
		back := &kernels.AttentionGrad{Attention: op, DOut: grad, DQ: dq, DK: dk, DV: dv}
		if trainsBias {
			back.DBias = g.Temporary("gradient", kernels.Float32, op.Bias.Rows, op.Bias.Cols)
		}
		g.Record(back)
		doneQ()
		doneK()
		doneV()
		if trainsBias {
			bias.receive(back.DBias)
		}
	})
	return y
}

// refused is the function of that name, and also checks the bias.
func (a Attention) refused(op string, queries Value, others ...argument) (standIn Value, failed bool) {
	given := append([]argument{queries}, others...)
	if a.Bias == (RelativeBias{}) {
		return refused(op, given...)
	}
	if standIn, failed = refused(op, append(given, a.Bias.Table)...); failed {
		return standIn, true
	}
	if err := a.Bias.check(a.Heads); err != nil {
		return queries.rows.graph.refuse(op, "%v", err), true
	}
	return standIn, false
}

func (a Attention) record(q Value, keys kernels.Spans, k, v kernels.Tensor) (Value, kernels.Attention, biasByDistance) {
	g, r := q.rows.graph, q.rows
	var bias biasByDistance
	if a.Bias.Table != nil {
		bias = a.Bias.byDistance(g, max(r.Longest, keys.Longest)-1)
	}
	y := r.value("attention", q.tensor.DType, q.Width(), false)
	op := kernels.Attention{
		Live: g.inputs.liveExamples(), Queries: r.sequences(), Keys: keys, Heads: a.Heads,
		Causal: a.Causal, Window: a.Window, Scale: float32(a.Scale), Bias: bias.values, Dropout: r.dropout(a.Dropout),
		Q: q.tensor, K: k, V: v, Out: y.tensor, LogSum: r.temporary("attention sums", kernels.Float32, max(a.Heads, 1)),
	}
	recorded := op
	g.Record(&recorded)
	return y, op, bias
}
