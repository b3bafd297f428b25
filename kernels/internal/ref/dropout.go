package ref

import (
	"github.com/espalier/espalier/internal/random"
	"github.com/espalier/espalier/kernels"
)

// dropout returns the function that applies d to an element of row r.
func dropout(d kernels.Dropout, r int) func(c int, value float64) float64 {
	if d.Rate == 0 {
		return func(_ int, value float64) float64 { return value }
	}
	key := random.Mix(uint32(vector[int32](d.Keys)[r]) + d.Site*random.Step)
	threshold := uint32(float64(d.Rate) * (1 << 32))
	return func(c int, value float64) float64 {
		if random.Mix(key+uint32(c)*random.Step) < threshold {
			return 0
		}
		return value / (1 - float64(d.Rate))
	}
}
