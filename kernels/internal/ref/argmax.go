package ref

import (
	"math"

	"github.com/espalier/espalier/kernels"
)

func init() { register(argMax) }

func argMax(_ *device, op *kernels.ArgMax) error {
	x, index := floats(op.X), vector[int32](op.Index)
	for r := range liveRows(op.Live, op.X.Rows) {
		best, largest := 0, math.Inf(-1)
		for c, value := range x.row(r) {
			if value > largest {
				best, largest = c, value
			}
		}
		index[r] = int32(best)
	}
	return nil
}
