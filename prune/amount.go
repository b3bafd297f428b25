package prune

import (
	"math"

	"github.com/espalier/espalier/internal/fault"
)

// An Amount is how much to prune: a [Count], a [Share] or a [Target]. In the scope [Module] it applies
// to each matrix, and in the others to all together. With blocks, rows or columns, it counts those.
type Amount interface {
	check() error
	// of returns how many to take, where there were size at first and alive remain.
	of(size, alive int64) int64
}

// Count prunes this many more.
type Count int64

func (c Count) check() error {
	if c < 0 {
		return fault.Input("the count to prune is %d, but must not be negative", c)
	}
	return nil
}

func (c Count) of(_, _ int64) int64 { return int64(c) }

// Share prunes this share of what remains.
type Share float64

func (s Share) check() error { return checkShare("the share to prune", float64(s)) }

func (s Share) of(_, alive int64) int64 { return portion(float64(s), alive) }

// Target prunes until this is the sparsity. Where it has been reached, nothing changes.
type Target float64

func (t Target) check() error { return checkShare("the sparsity", float64(t)) }

func (t Target) of(size, alive int64) int64 { return max(0, portion(float64(t), size)-(size-alive)) }

func portion(share float64, count int64) int64 {
	return int64(math.RoundToEven(share * float64(count)))
}
