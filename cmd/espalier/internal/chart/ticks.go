package chart

import (
	"math"
	"strconv"

	"gonum.org/v1/plot"
)

// An axis reaches no further from 0 than largest, and takes what is nearer than smallest for 0. Past them, its
// arithmetic would overflow or run out of digits.
const (
	largest  = 1e300
	smallest = 1e-290
)

// Bounded returns the nearest figure that an axis can hold.
func Bounded(figure float64) float64 {
	if math.Abs(figure) < smallest {
		return 0
	}
	return min(max(figure, -largest), largest)
}

// RoundTicks returns about five round figures, from at most low to at least high, once those are [Bounded].
func RoundTicks(low, high float64) (ticks []plot.Tick) {
	low, high = Bounded(low), Bounded(high)
	if high-low <= 1e-9*math.Abs(high) {
		high = low + 0.05*math.Abs(low)
		if low == 0 {
			high = 1
		}
		low -= 0.05 * math.Abs(low)
	}
	rough := high/6 - low/6
	power := math.Floor(math.Log10(rough))
	step := math.Pow(10, power)
	switch {
	case rough > 5*step:
		step, power = 10*step, power+1
	case rough > 2*step:
		step *= 5
	case rough > step:
		step *= 2
	}
	const slack = 1e-9 // so that rounding adds no tick
	for i := math.Floor(low/step + slack); i <= math.Ceil(high/step-slack); i++ {
		ticks = append(ticks, plot.Tick{Value: i * step, Label: Label(i*step, max(0, -int(power)))})
	}
	return ticks
}

// Label writes a round figure briefly, as 0.25 or 20k.
func Label(figure float64, decimals int) string {
	switch size := math.Abs(figure); {
	case size == 0:
		return "0"
	case size >= 1e9 || decimals > 6:
		return strconv.FormatFloat(figure, 'g', 6, 64)
	case size >= 1e6 && math.Mod(size, 1e4) == 0:
		return strconv.FormatFloat(figure/1e6, 'f', -1, 64) + "M"
	case size >= 1e3 && math.Mod(size, 100) == 0:
		return strconv.FormatFloat(figure/1e3, 'f', -1, 64) + "k"
	}
	return strconv.FormatFloat(figure, 'f', decimals, 64)
}
