package ref

import (
	"cmp"
	"math"
	"slices"

	"github.com/espalier/espalier/kernels"
)

func init() { register(topK) }

func topK(_ *device, op *kernels.TopK) error {
	x, out := floats(op.X), floats(op.LogProbability)
	for r := range liveRows(op.Live, op.X.Rows) {
		row, order := x.row(r), make([]int32, op.X.Cols)
		for c, value := range row {
			order[c] = int32(c)
			if math.IsNaN(value) {
				row[c] = math.Inf(-1)
			}
		}
		slices.SortStableFunc(order, func(a, b int32) int { return cmp.Compare(row[b], row[a]) })
		copy(vector[int32](op.Index.RowRange(r, 1)), order)

		largest, total := row[order[0]], 0.0
		for _, value := range row {
			total += math.Exp(value - largest)
		}
		for rank, c := range order[:op.Index.Cols] {
			if math.IsInf(largest, 0) {
				out.set(r, rank, math.Inf(-1))
			} else {
				out.set(r, rank, row[c]-largest-math.Log(total))
			}
		}
	}
	return nil
}
