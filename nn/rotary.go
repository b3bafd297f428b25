package nn

import (
	"cmp"
	"math"

	"github.com/espalier/espalier/kernels"
)

// Rotary is the rotary position embedding of Llama: it turns pairs of columns of the queries or keys by an
// angle that grows with their position. As in Hugging Face's models, a column in the first half of a head
// is paired with the same column of the second half.
type Rotary struct {
	Frequencies []float64 // radians for each position, one for each pair; so a head has twice as many columns
	Scale       float64   // multiplies the cosines and sines; zero means 1
}

// Apply returns x with each head of each row turned for the row's position. The angles are as accurate at
// any position as at the first.
func (r Rotary) Apply(x Value, positions Tokens) Value {
	if standIn, failed := refused("rotary", x, positions); failed {
		return standIn
	}
	g := x.rows.graph
	steps := make([]int64, len(r.Frequencies))
	for i, frequency := range r.Frequencies {
		if math.IsNaN(frequency) || math.IsInf(frequency, 0) {
			return g.refuse("rotary", "frequency %d is %v, but must be finite", i, frequency)
		}
		steps[i] = kernels.RotaryStep(frequency)
	}
	positions = positions.along("a rotation", x.rows)
	if positions.rows.Rows != x.rows.Rows {
		return g.refuse("rotary", "the input is %v, but there is room for %d positions", x.tensor, positions.rows.Rows)
	}
	op := kernels.Rotary{
		Live: x.rows.live, Positions: positions.tensor, Steps: list(&g.inputs, kernels.Int64, steps),
		Scale: float32(cmp.Or(r.Scale, 1)),
	}
	turn := func(from, to kernels.Tensor, inverse bool) {
		turned := op
		turned.X, turned.Out, turned.Inverse = from, to, inverse
		g.Record(&turned)
	}
	y := x.rows.value("rotary", x.tensor.DType, x.Width(), x.trained)
	turn(x.tensor, y.tensor, false)
	g.onBackward(y, func(grad kernels.Tensor) {
		dx, done := x.overwritten()
		turn(grad, dx, true)
		done()
	})
	return y
}
