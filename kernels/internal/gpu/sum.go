package gpu

import (
	"math/bits"

	"github.com/espalier/espalier/kernels"
)

const (
	warpSize   = 32
	sumThreads = 256
	// sumWidest threads across read whole cache lines, and leave many blocks for a wide matrix.
	sumWidest = 8
	// sumRowsPerThread is the most that is worth summing in one stage.
	sumRowsPerThread = 32
	// sumShares is the most partial sums of a column.
	sumShares = 256
)

func init() { register(planSum) }

// A sumJob is the twin of Job in sum.cu.
type sumJob struct{ x, out matrix }

func planSum(p *plan, op *kernels.Sum) {
	rows, x := liveOf(op.Live, op.X.Rows), matrixOf(op.X)
	teams := sumThreads / sumWidth(op.X.Cols)
	if shares := min(ceilDiv(op.X.Rows, teams*sumRowsPerThread), sumShares); shares > 1 {
		partial := p.reserveMatrix(kernels.Float32, shares, op.X.Cols)
		p.sumColumns(rows, false, sumJob{x, partial})
		rows, x = live{capacity: partial.rows}, partial
	}
	p.sumColumns(rows, true, sumJob{x, matrixOf(op.Out)})
}

// sumColumns launches one or two jobs of one shape. Each row of a job's out gets the sums of a share
// of the rows; or, with adds, its only row has them all added to it.
func (p *plan) sumColumns(rows live, adds bool, jobs ...sumJob) {
	cols := int(jobs[0].x.cols)
	width := sumWidth(cols)
	p.add(launch{
		source: "sum.cu", kernel: "sum_columns",
		grid:      dim{ceilDiv(cols, 4*width), int(jobs[0].out.rows), len(jobs)},
		block:     dim{x: sumThreads},
		arguments: []any{rows, jobs[0], jobs[len(jobs)-1], width, adds},
	})
}

// sumWidth is the number of threads across a team.
func sumWidth(cols int) int { return min(ceilPowerOfTwo(ceilDiv(cols, 4)), sumWidest) }

func ceilPowerOfTwo(n int) int { return 1 << bits.Len(uint(n-1)) }
