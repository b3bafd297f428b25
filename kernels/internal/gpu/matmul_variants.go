package gpu

import (
	"fmt"
	"math"

	"github.com/espalier/espalier/kernels"
)

// A variant is one way to compute the three matrix products.
type variant struct {
	source  string
	operand kernels.DType
	tile    productShape // a block's part of the result, and the depth that it loads at once
	stages  int          // tiles in shared memory at once
	threads int
	// rate is the multiply-adds that a multiprocessor does in a cycle, estimated from the share of
	// shared-memory loads in the inner loop. It has not been measured, and serves only to rank.
	rate float64
}

// variants lists those with the same rows and columns from the deepest down: a chip uses the first
// of them that it can hold twice, so that one block computes while another stores its results.
var variants = []variant{
	{"matmul_mma.cu", kernels.BFloat16, productShape{128, 128, 64}, 3, 128, 1000},
	{"matmul_mma.cu", kernels.BFloat16, productShape{128, 128, 32}, 4, 128, 950},
	{"matmul_mma.cu", kernels.BFloat16, productShape{128, 128, 32}, 3, 128, 900},
	{"matmul_mma.cu", kernels.BFloat16, productShape{64, 64, 64}, 3, 128, 600},
	{"matmul_plain.cu", kernels.Float32, productShape{128, 128, 8}, 2, 256, 60},
	{"matmul_plain.cu", kernels.Float32, productShape{64, 64, 16}, 2, 256, 40},
}

func (v variant) String() string {
	return fmt.Sprintf("%v_%dx%dx%d_%d", v.operand, v.tile.rows, v.tile.cols, v.tile.depth, v.stages)
}

func (v variant) defines(kind productKind) defines {
	return defines{
		"PRODUCT": int(kind), "TILE_ROWS": v.tile.rows, "TILE_COLS": v.tile.cols, "TILE_DEPTH": v.tile.depth,
		"STAGES": v.stages, "THREADS": v.threads,
	}
}

// sharedBytes is the dynamic shared memory of a block. The plain kernel's is static.
func (v variant) sharedBytes() int {
	if v.operand != kernels.BFloat16 {
		return 0
	}
	return v.stages * (v.tile.rows + v.tile.cols) * v.tile.depth * v.operand.Bits() / 8
}

func (v variant) tiles(shape productShape) int {
	return ceilDiv(shape.rows, v.tile.rows) * ceilDiv(shape.cols, v.tile.cols)
}

// usableVariants are those among which the shape decides.
func (c chip) usableVariants() []variant {
	const reservedPerBlock = 1 << 10 // by the driver; sharedBytes already allows for one block's
	var usable []variant
	taken := map[[2]int]bool{}
	for _, v := range variants {
		area := [2]int{v.tile.rows, v.tile.cols}
		if v.operand == c.operand && 2*v.sharedBytes()+reservedPerBlock <= c.sharedBytes && !taken[area] {
			usable, taken[area] = append(usable, v), true
		}
	}
	return usable
}

// A schedule is a variant, and the number of blocks that share each sum.
type schedule struct {
	variant
	splits int
}

// schedule picks the cheapest by an estimate from the shape and the chip alone, so that the order of
// the sums never depends on timing.
func (c chip) schedule(shape productShape) schedule {
	const mostSplits, leastDepth = 32, 256
	if c.forced != nil {
		return *c.forced
	}
	var best schedule
	least := math.Inf(1)
	for _, v := range c.usableVariants() {
		// Splitting beyond two blocks a multiprocessor gains little, and this bounds the scratch.
		most := min(mostSplits, shape.depth/leastDepth, 2*c.multiprocessors/v.tiles(shape))
		for splits := 1; splits <= max(most, 1); splits++ {
			s := schedule{v, splits}
			if cycles := s.cycles(shape, c.multiprocessors); cycles < least {
				best, least = s, cycles
			}
		}
	}
	return best
}

// cycles estimates the time of the busiest multiprocessor.
func (s schedule) cycles(shape productShape, multiprocessors int) float64 {
	const (
		blockCycles   = 1500 // to fill the pipeline and store the results
		launchCycles  = 3000 // for the kernel that joins split sums
		bytesPerCycle = 16   // between a multiprocessor and the L2 cache
	)
	depth := roundUp(ceilDiv(shape.depth, s.splits), s.tile.depth)
	blocks := ceilDiv(s.tiles(shape)*s.splits, multiprocessors)
	cycles := float64(blocks) * (float64(s.tile.rows*s.tile.cols)*float64(depth)/s.rate + blockCycles)
	if s.splits > 1 {
		writtenAndRead := 2 * 4 * float64(s.splits) * float64(shape.rows) * float64(shape.cols)
		cycles += launchCycles + writtenAndRead/float64(multiprocessors*bytesPerCycle)
	}
	return cycles
}
