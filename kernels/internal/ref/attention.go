package ref

import (
	"fmt"
	"math"

	"github.com/espalier/espalier/kernels"
)

func init() {
	register(attention)
	register(attentionGrad)
}

type span struct{ start, length int }

// liveSpans reads and checks the first count spans of a tensor's rows.
func liveSpans(name string, spans kernels.Spans, count, rows int, mayOverlap bool) ([]span, error) {
	live, taken := make([]span, count), make([]bool, rows)
	for i := range live {
		s := span{int(vector[int32](spans.Start)[i]), int(vector[int32](spans.Length)[i])}
		if s.start < 0 || s.length < 1 || s.length > spans.Longest || s.start+s.length > rows {
			return nil, fmt.Errorf("%s[%d] has %d rows from row %d, but must have 1 to %d, within %d rows",
				name, i, s.length, s.start, spans.Longest, rows)
		}
		for r := s.start; r < s.start+s.length; r++ {
			if taken[r] && !mayOverlap {
				return nil, fmt.Errorf("%s[%d] shares row %d with an earlier span", name, i, r)
			}
			taken[r] = true
		}
		live[i] = s
	}
	return live, nil
}

// A head is one head of one sequence.
type head struct {
	queries, keys span
	index, width  int
	causal        bool
}

// liveHeads lists the heads of every live sequence.
func liveHeads(op *kernels.Attention, keysMayOverlap bool) ([]head, error) {
	count := liveRows(op.Live, op.Queries.Start.Cols)
	queries, err := liveSpans("Queries", op.Queries, count, op.Q.Rows, false)
	if err != nil {
		return nil, err
	}
	keys, err := liveSpans("Keys", op.Keys, count, op.K.Rows, keysMayOverlap)
	if err != nil {
		return nil, err
	}
	var heads []head
	for i := range count {
		if op.Causal && keys[i].length < queries[i].length {
			return nil, fmt.Errorf("sequence %d is causal, but has %d queries and only %d keys",
				i, queries[i].length, keys[i].length)
		}
		for index := range op.Heads {
			heads = append(heads, head{queries[i], keys[i], index, op.Q.Cols / op.Heads, op.Causal})
		}
	}
	return heads, nil
}

// visible is how many keys query i sees.
func (h head) visible(i int) int {
	if h.causal {
		return i + h.keys.length - h.queries.length + 1
	}
	return h.keys.length
}

func (h head) scale() float64 { return 1 / math.Sqrt(float64(h.width)) }

func (h head) zeros(rows span) [][]float64 { return matrix{cols: h.width}.rows(0, rows.length) }

// load copies the head's columns of some rows.
func (h head) load(t kernels.Tensor, rows span) [][]float64 {
	m, values := floats(t), h.zeros(rows)
	for i, row := range values {
		for c := range row {
			row[c] = m.at(rows.start+i, h.index*h.width+c)
		}
	}
	return values
}

func (h head) store(t kernels.Tensor, rows span, values [][]float64) {
	m := floats(t)
	for i, row := range values {
		for c, value := range row {
			m.set(rows.start+i, h.index*h.width+c, value)
		}
	}
}

func attention(_ *device, op *kernels.Attention) error {
	heads, err := liveHeads(op, true)
	for _, h := range heads {
		q, k, v := h.load(op.Q, h.queries), h.load(op.K, h.keys), h.load(op.V, h.keys)
		out := h.zeros(h.queries)
		for i := range q {
			scores := make([]float64, h.visible(i))
			for j := range scores {
				scores[j] = dot(q[i], k[j]) * h.scale()
			}
			logSum := logSumExp(scores)
			for j, score := range scores {
				addScaled(out[i], math.Exp(score-logSum), v[j])
			}
			floats(op.LogSum).set(h.queries.start+i, h.index, logSum)
		}
		h.store(op.Out, h.queries, out)
	}
	return err
}

func attentionGrad(_ *device, op *kernels.AttentionGrad) error {
	heads, err := liveHeads(&op.Attention, false)
	for _, h := range heads {
		q, k, v := h.load(op.Q, h.queries), h.load(op.K, h.keys), h.load(op.V, h.keys)
		out, dOut := h.load(op.Out, h.queries), h.load(op.DOut, h.queries)
		dQ, dK, dV := h.zeros(h.queries), h.zeros(h.keys), h.zeros(h.keys)
		for i := range q {
			logSum, mean := floats(op.LogSum).at(h.queries.start+i, h.index), dot(dOut[i], out[i])
			for j := range h.visible(i) {
				weight := math.Exp(dot(q[i], k[j])*h.scale() - logSum)
				dScore := weight * (dot(dOut[i], v[j]) - mean) * h.scale()
				addScaled(dQ[i], dScore, k[j])
				addScaled(dK[j], dScore, q[i])
				addScaled(dV[j], weight, dOut[i])
			}
		}
		h.store(op.DQ, h.queries, dQ)
		h.store(op.DK, h.keys, dK)
		h.store(op.DV, h.keys, dV)
	}
	return err
}
