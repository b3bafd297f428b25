package kernelbench

import (
	"fmt"
	"math"
	"math/rand/v2"
)

// The patterns of a [Mask].
const (
	unstructured = "unstructured"
	twoOfFour    = "2:4" // in columns as well as in rows
	blocks       = "block:64x64"
)

// A Mask describes a random one.
type Mask struct {
	Pattern  string  `json:"pattern,omitempty"`
	Sparsity float64 `json:"sparsity"`
	// Keeps, which is optional, gives the mask itself.
	Keeps func(row, col int) bool `json:"-"`
}

func (m Mask) String() string {
	if m.Sparsity == 0 {
		return "dense"
	}
	return fmt.Sprintf("%s@%g", m.Pattern, m.Sparsity)
}

// draw returns whether each weight of a new mask is kept.
func (m Mask) draw(random *rand.Rand, rows, cols int) func(row, col int) bool {
	if m.Keeps != nil {
		return m.Keeps
	}
	switch m.Pattern {
	case twoOfFour:
		across := cols/4 + 1
		turns := listOf((rows/4+1)*across, func(int) uint8 { return uint8(random.IntN(4)) })
		return func(row, col int) bool { return (row+col+int(turns[row/4*across+col/4]))%4 < 2 }
	case blocks:
		const side = 64
		across := (cols + side - 1) / side
		ranks := random.Perm((rows + side - 1) / side * across)
		pruned := min(int(math.Round(m.Sparsity*float64(len(ranks)))), len(ranks)-1)
		return func(row, col int) bool { return ranks[row/side*across+col/side] >= pruned }
	}
	return func(int, int) bool { return m.Sparsity == 0 || random.Float64() >= m.Sparsity }
}
