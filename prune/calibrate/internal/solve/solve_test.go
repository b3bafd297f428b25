package solve

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/espalier/espalier/internal/bitmask"
	"github.com/espalier/espalier/internal/testbed"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/prune"
	"github.com/espalier/espalier/prune/calibrate/internal/transfer"
)

func TestMain(m *testing.M) { testbed.Main(m) }

func normal(seed uint64, count int) []float32 {
	random, values := rand.New(rand.NewPCG(seed, 0)), make([]float32, count)
	for i := range values {
		values[i] = float32(random.NormFloat64())
	}
	return values
}

// hessian is that of inputs which differ in size, and of which neighbours go together.
func hessian(cols int) []float32 {
	h := make([]float32, cols*cols)
	for i := range cols {
		for j := range cols {
			h[i*cols+j] = float32(float64((1+i%5)*(1+j%5)) * math.Pow(0.8, math.Abs(float64(i-j))))
		}
	}
	return h
}

// outputError is the squared error in the output, if weights take the place of dense.
func outputError(dense, weights []float32, cols int) (total float64) {
	h := hessian(cols)
	for first := 0; first < len(dense); first += cols {
		for i := range cols {
			for j := range cols {
				total += float64(h[i*cols+j] * (dense[first+i] - weights[first+i]) * (dense[first+j] - weights[first+j]))
			}
		}
	}
	return total
}

func newProblem(method Method, pattern prune.Pattern, cols int, sparsity float64, rows ...int) *Problem {
	p := &Problem{Method: method, Pattern: pattern, Cols: cols, Tokens: 50 * cols, Hessian: hessian(cols)}
	if method == Wanda {
		p.Hessian = (&solver{Problem: p}).diagonal()
	}
	for i, rows := range rows {
		unit := pattern.Unit(rows, cols)
		p.Matrices = append(p.Matrices, &Matrix{
			Rows: rows, Weights: normal(uint64(i), rows*cols), Mask: bitmask.Full(rows, cols),
			Pruned: int64(sparsity * float64(rows*cols/unit.Rows/unit.Cols)),
		})
	}
	return p
}

// The device works in bf16, as a CPU's does by default where it can, and the solver must not.
func TestTheInverseIsExactToFloat32(t *testing.T) {
	for _, name := range testbed.BF16Devices() {
		exact, err := testbed.Open(t, name, kernels.BF16).WithPrecision(kernels.FP32)
		require.NoError(t, err)
		const n, shift = 150, 0.5
		p, h := newProgram(exact, 0), hessian(n)
		in, out := p.reserve(kernels.Float32, n, n), p.reserve(kernels.Float32, n, n)
		p.copy(out, p.inverse(in, shift))
		require.NoError(t, p.session.Start())
		require.NoError(t, transfer.Write(in, h))
		require.NoError(t, p.graph.Run(nil))
		inverse, err := transfer.Floats(out)
		require.NoError(t, err)
		require.NoError(t, p.session.Close())
		for i := range n {
			for j := range n {
				product := float64(shift * inverse[i*n+j])
				for k := range n {
					product += float64(h[i*n+k]) * float64(inverse[k*n+j])
				}
				if i == j {
					product--
				}
				require.InDelta(t, 0, product, 2e-5, "%s: %d, %d", name, i, j)
			}
		}
	}
}

func TestEveryMethodReachesEveryPattern(t *testing.T) {
	const cols = 136 // two slabs
	patterns := []prune.Pattern{{}, prune.NOfM(2, 4), prune.Transposable(), prune.Blocks(2, 4, prune.L1), prune.Columns(prune.L2)}
	testbed.OnEach(t, kernels.FP32, func(t *testing.T, dev kernels.Device) {
		patterns := patterns
		if dev.Info().Kind == "cuda" {
			patterns = patterns[:2] // The others add only the ops of package prune.
		}
		for _, pattern := range patterns {
			wrong := map[Method]float64{}
			for _, method := range []Method{Wanda, SparseGPT, ADMM, RisingADMM} {
				p := newProblem(method, pattern, cols, 0.5, 4, 8)
				require.NoError(t, Solve(dev, p, 0))
				for i, m := range p.Matrices {
					requirePattern(t, m, pattern, fmt.Sprint(method, pattern))
					wrong[method] += outputError(normal(uint64(i), m.Rows*cols), m.Weights, cols)
				}
			}
			assert.Less(t, wrong[SparseGPT], 0.9*wrong[Wanda], pattern)
			assert.Less(t, wrong[ADMM], wrong[SparseGPT], pattern)
			assert.Less(t, wrong[RisingADMM], wrong[SparseGPT], pattern)
		}
	})
}

func requirePattern(t *testing.T, m *Matrix, pattern prune.Pattern, name string) {
	kept, cols := m.Mask.Bools(), m.Mask.Cols
	require.EqualValues(t, len(kept)/2, m.Mask.Count(), name)
	inRun, inColumn, unit := map[int]int{}, map[[2]int]int{}, pattern.Unit(m.Rows, cols)
	for at, keep := range kept {
		r, c := at/cols, at%cols
		require.Equal(t, keep, m.Weights[at] != 0, name)
		require.Equal(t, kept[r/unit.Rows*unit.Rows*cols+c/unit.Cols*unit.Cols], keep, name)
		if _, group := pattern.Groups(); keep && group > 0 {
			inRun[at/4]++
			inColumn[[2]int{r / 4, c}]++
			require.LessOrEqual(t, inRun[at/4], 2, name)
			require.False(t, pattern == prune.Transposable() && inColumn[[2]int{r / 4, c}] > 2, name)
		}
	}
}

func TestWandaRanksWithinEachRowAndKeepsTheBits(t *testing.T) {
	p := &Problem{Method: Wanda, Cols: 4, Hessian: []float32{100, 1, 4, 1}, Matrices: []*Matrix{
		{Rows: 2, Weights: []float32{0.3, -2, 1.1, 0.1, 10, 20, 60, -110}, Mask: bitmask.Full(2, 4), Pruned: 4},
	}}
	require.NoError(t, Solve(testbed.Open(t, "cpu", kernels.FP32), p, 0))
	assert.Equal(t, []float32{0.3, 0, 1.1, 0, 0, 0, 60, -110}, p.Matrices[0].Weights)
}

func TestWhatWasPrunedStaysPrunedAndCounts(t *testing.T) {
	dev := testbed.Open(t, "cpu", kernels.FP32)
	for _, method := range []Method{Wanda, SparseGPT, ADMM, RisingADMM} {
		p := newProblem(method, prune.Pattern{}, 140, 0.5, 6)
		m, before := p.Matrices[0], make([]bool, 6*140)
		for at := range before {
			if before[at] = at%4 != 1; !before[at] {
				m.Weights[at] = 0
			}
		}
		m.Mask = bitmask.FromBools(6, 140, before)
		require.NoError(t, Solve(dev, p, 0))
		assert.EqualValues(t, 420, m.Mask.Count(), method)
		for at, kept := range m.Mask.Bools() {
			require.False(t, kept && !before[at], method)
		}
	}
}

func TestTheTargetFollowsTheCrossMomentsAndTheCorrection(t *testing.T) {
	const rows, cols = 3, 20
	dev, dense := testbed.Open(t, "cpu", kernels.FP32), normal(0, rows*cols)
	doubled := slices.Clone(dense)
	for i := range doubled {
		doubled[i] *= 2
	}
	crossed, corrected := newProblem(RisingADMM, prune.Pattern{}, cols, 0, rows), newProblem(RisingADMM, prune.Pattern{}, cols, 0, rows)
	crossed.Cross, corrected.Matrices[0].Correction = hessian(cols), make([]float32, rows*cols)
	for at, h := range hessian(cols) {
		crossed.Cross[at] *= 2
		for r := range rows {
			corrected.Matrices[0].Correction[r*cols+at%cols] += dense[r*cols+at/cols] * h
		}
	}
	for _, p := range []*Problem{crossed, corrected} {
		p.Matrices[0].Importance = []float32{1, 100, 0.1}
		require.NoError(t, Solve(dev, p, 0))
		assert.Less(t, outputError(doubled, p.Matrices[0].Weights, cols), 0.2*outputError(doubled, dense, cols))
	}
	assert.InDeltaSlice(t, crossed.Matrices[0].Weights, corrected.Matrices[0].Weights, 1e-3)
}

func TestAnImportantRowKeepsMore(t *testing.T) {
	p := newProblem(RisingADMM, prune.Pattern{}, 64, 0.5, 2)
	p.Matrices[0].Importance = []float32{1, 25}
	require.NoError(t, Solve(testbed.Open(t, "cpu", kernels.FP32), p, 0))
	assert.Greater(t, p.Matrices[0].Mask.Row(1).Count(), 2*p.Matrices[0].Mask.Row(0).Count())
}

func TestInputsThatAreNeverUsedOrNotFinite(t *testing.T) {
	dev := testbed.Open(t, "cpu", kernels.FP32)
	for _, method := range []Method{Wanda, SparseGPT, ADMM, RisingADMM} {
		p := newProblem(method, prune.Pattern{}, 8, 0.5, 2)
		clear(p.Hessian)
		require.NoError(t, Solve(dev, p, 0), method)
		assert.EqualValues(t, 8, p.Matrices[0].Mask.Count())

		p = newProblem(method, prune.Pattern{}, 8, 0.5, 2)
		p.Hessian[0] = float32(math.Inf(1))
		assert.ErrorIs(t, Solve(dev, p, 0), errNotFinite, method)
	}
}
