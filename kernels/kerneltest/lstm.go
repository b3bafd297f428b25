package kerneltest

import (
	"fmt"

	"github.com/espalier/espalier/kernels"
)

// An lstmCase has a row of its shape for each sequence, and twice as many tokens.
type lstmCase struct {
	shape
	offset    int
	deviation float32 // of the gates' sums
}

func init() {
	var table []lstmCase
	for i, s := range []shape{{1, 1}, {7, 13}, {17, 31}, {5, 64}, {33, 8}, {18, 257}} {
		table = append(table, lstmCase{s, i%3 - 1, 1})
	}
	for _, c := range append(table, lstmCase{shape{9, 40}, 2, 200}) { // The last overflows a careless exponential.
		name := fmt.Sprintf("%v,offset=%d,deviation=%v", c.shape, c.offset, c.deviation)
		add(name, c.forward)
		add(name, c.backward)
	}
}

// tokens places a row for each token, with garbage in all but the step's.
func (c lstmCase) tokens(b *builder, at []int, dtype kernels.DType, cols int, values source) kernels.Tensor {
	t := b.blank(dtype, 2*c.rows, cols)
	for _, row := range at {
		b.write(t.RowRange(row, 1), kernels.Tensor{}, values)
	}
	return t
}

// cell returns the op, and the row of each live sequence's token.
func (c lstmCase) cell(b *builder) (*kernels.LSTMCell, []int) {
	live := b.live(c.rows)
	at := b.random.Perm(2 * c.rows)[:b.liveRows]
	return &kernels.LSTMCell{
		LSTMStep: kernels.LSTMStep{
			Live: live, First: b.perRow(c.rows, func(r int) int { return at[r] - c.offset }), Offset: c.offset,
			Gates:      c.tokens(b, at, b.operand, 4*c.cols, b.spread(0, c.deviation)),
			CellBefore: b.blank(kernels.Float32, 2*c.rows, c.cols),
		},
		Recurrent:    b.batch(kernels.Float32, c.rows, 4*c.cols, b.normal),
		Hidden:       b.batch(b.operand, c.rows, c.cols, b.normal),
		Cell:         b.batch(kernels.Float32, c.rows, c.cols, b.normal),
		HiddenBefore: b.blank(b.operand, 2*c.rows, c.cols),
		Out:          b.blank(b.operand, 2*c.rows, c.cols),
	}, at
}

func (c lstmCase) forward(b *builder) *kernels.LSTMCell {
	op, _ := c.cell(b)
	return op
}

func (c lstmCase) backward(b *builder) *kernels.LSTMCellGrad {
	forward, at := c.cell(b)
	op := &kernels.LSTMCellGrad{
		LSTMStep: forward.LSTMStep, DHidden: b.batch(b.operand, c.rows, c.cols, b.normal),
		DCell: b.batch(kernels.Float32, c.rows, c.cols, b.normal), DRecurrent: b.blank(b.operand, c.rows, 4*c.cols),
	}
	if c.offset != 0 {
		op.DOut = c.tokens(b, at, b.operand, c.cols, b.normal)
	}
	b.prepare(forward)
	return op
}
