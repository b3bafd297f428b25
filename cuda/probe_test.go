//go:build cuda

package cuda_test

import (
	_ "embed"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/espalier/espalier/cuda"
	"github.com/espalier/espalier/cuda/internal/cudatest"
)

//go:embed testdata/probe.cu
var probeSource string

// onEachChip runs a test on one device of each capability, from the oldest given.
func onEachChip(t *testing.T, oldest int, source string, test func(*testing.T, *cudatest.Rig)) {
	devices, err := cuda.Devices()
	require.NoError(t, err)
	seen := map[int]bool{}
	for _, device := range devices {
		if device.Capability >= oldest && !seen[device.Capability] {
			seen[device.Capability] = true
			t.Run(fmt.Sprint("sm_", device.Capability), func(t *testing.T) { test(t, cudatest.Open(t, device.Index, source)) })
		}
	}
	if len(seen) == 0 {
		t.Skipf("NOT TESTED: this needs sm_%d or later", oldest)
	}
}

// nearestBF16 works on values, where the code under test works on bits.
func nearestBF16(value float32) uint32 {
	if math.IsNaN(float64(value)) {
		return 0x7fff
	}
	_, exponent := math.Frexp(float64(value))
	step := math.Ldexp(1, max(exponent, -125)-8)
	return math.Float32bits(float32(math.RoundToEven(float64(value)/step)*step)) >> 16
}

func TestProbeBF16(t *testing.T) {
	// Every upper half, with the lower halves around a tie. That includes subnormals, infinities and NaNs.
	var values []float32
	for upper := range uint32(1 << 16) {
		for _, lower := range []uint32{0, 0x7fff, 0x8000, 0x8001} {
			values = append(values, math.Float32frombits(upper<<16|lower))
		}
	}
	pairs := len(values) / 2
	onEachChip(t, 0, probeSource, func(t *testing.T, r *cudatest.Rig) {
		packed, widened := r.Reserve(int64(4*pairs)), r.Reserve(int64(16*pairs))
		require.NoError(t, r.Launch("convert", cudatest.Shape(pairs/256, 256), r.Upload(values), packed, widened))
		wide := cudatest.Download[[4]uint32](r, widened, pairs)
		for i, pair := range cudatest.Download[uint32](r, packed, pairs) {
			low, high := nearestBF16(values[2*i]), nearestBF16(values[2*i+1])
			if pair != low|high<<16 || wide[i] != [4]uint32{low << 16, high << 16, low << 16} {
				t.Fatalf("%x gave %#08x and then %08x; want %#04x and %#04x", values[2*i:][:2], pair, wide[i], low, high)
			}
		}
	})
}

// A placement maps a lane's nth value to its index in a matrix.
type placement func(lane, n int) int

// checkLoad takes a placement into 8x8 matrices that lie one after the other, by rows.
func checkLoad(t *testing.T, r *cudatest.Rig, wrapper string, matrices int, place placement) {
	rows := make([]int32, 32)
	for lane := range rows {
		rows[lane] = int32(lane*13+5) % 32
	}
	values := 2 * matrices
	want := make([]uint16, 32*values)
	for i := range want {
		index := place(i/values, i%values)
		want[i] = uint16(int(rows[index/8])*8 + index%8)
	}
	out := r.Reserve(int64(2 * len(want)))
	require.NoError(t, r.Launch("probe_"+wrapper, cudatest.Shape(1, 32), r.Upload(rows), out))
	require.Equal(t, want, cudatest.Download[uint16](r, out, len(want)), wrapper)
}

func TestProbeLdmatrix(t *testing.T) {
	plain := func(lane, n int) int { return n/2*64 + lane/4*8 + lane%4*2 + n%2 }
	transposed := func(lane, n int) int { return n/2*64 + (lane%4*2+n%2)*8 + lane/4 }
	onEachChip(t, 80, probeSource, func(t *testing.T, r *cudatest.Rig) {
		checkLoad(t, r, "ldmatrix_x2", 2, plain)
		checkLoad(t, r, "ldmatrix_x4", 4, plain)
		checkLoad(t, r, "ldmatrix_x2_trans", 2, transposed)
		checkLoad(t, r, "ldmatrix_x4_trans", 4, transposed)
	})
}

// checkProduct takes placements into A[m + 16k], B[n + 8k] and C[m + 16n]. Small whole numbers make
// every sum exact, in any order.
func checkProduct(t *testing.T, r *cudatest.Rig, placeA, placeB, placeC placement) {
	random := rand.New(rand.NewPCG(1, 2))
	matrix := func(size int) []float32 {
		values := make([]float32, size)
		for i := range values {
			values[i] = float32(random.IntN(201) - 100)
		}
		return values
	}
	fragments := func(matrix []float32, place placement) (wide []float32, narrow []uint16) {
		for i := range matrix {
			value := matrix[place(i/(len(matrix)/32), i%(len(matrix)/32))]
			wide, narrow = append(wide, value), append(narrow, uint16(nearestBF16(value)))
		}
		return wide, narrow
	}
	a, b, c := matrix(16*16), matrix(8*16), matrix(16*8)
	_, aFragments := fragments(a, placeA)
	_, bFragments := fragments(b, placeB)
	cFragments, _ := fragments(c, placeC)
	for i := range c {
		for k := range 16 {
			c[i] += a[i%16+16*k] * b[i/16+8*k]
		}
	}
	want, _ := fragments(c, placeC)
	out := r.Upload(cFragments)
	require.NoError(t, r.Launch("multiply", cudatest.Shape(1, 32), r.Upload(aFragments), r.Upload(bFragments), out))
	require.Equal(t, want, cudatest.Download[float32](r, out, len(want)))
}

func TestProbeMMA(t *testing.T) {
	// The first four values of A lie as those of C do.
	rowsOf16 := func(lane, n int) int { return lane/4 + n/2%2*8 + 16*(lane%4*2+n%2+n/4*8) }
	rowsOf8 := func(lane, n int) int { return lane/4 + 8*(lane%4*2+n%2+n/2*8) }
	onEachChip(t, 80, probeSource, func(t *testing.T, r *cudatest.Rig) { checkProduct(t, r, rowsOf16, rowsOf8, rowsOf16) })
}

func TestProbeCopyAsync(t *testing.T) {
	const threads = 17
	in, want := make([][16]byte, threads), make([][16]byte, 2*threads)
	for i := range in {
		for j := range in[i] {
			in[i][j] = byte((16*i+j)%255 + 1)
		}
		copy(want[i][:], in[i][:i])
		copy(want[threads+i][:], in[i][:16-i])
	}
	onEachChip(t, 80, probeSource, func(t *testing.T, r *cudatest.Rig) {
		shape := cudatest.Shape(1, threads)
		shape.Shared = 16 * len(want)
		out := r.Reserve(int64(shape.Shared))
		require.NoError(t, r.Launch("copy", shape, r.Upload(in), out))
		require.Equal(t, want, cudatest.Download[[16]byte](r, out, len(want)))
	})
}

func TestProbeExp2(t *testing.T) {
	infinity := float32(math.Inf(1))
	// A subnormal input counts as zero, and a subnormal result becomes zero.
	exact := map[float32]float32{-infinity: 0, infinity: infinity, 0: 1, 1e-40: 1, -130: 0, -200: 0, 129: infinity}
	values := append(slices.Collect(maps.Keys(exact)), float32(math.NaN()))
	for x := float32(-125); len(values) < 1024; x += 0.247 {
		values = append(values, x)
	}
	onEachChip(t, 80, probeSource, func(t *testing.T, r *cudatest.Rig) {
		data := r.Upload(values)
		require.NoError(t, r.Launch("power", cudatest.Shape(1, len(values)), data))
		for i, got := range cudatest.Download[float32](r, data, len(values)) {
			if want, special := exact[values[i]]; special {
				require.Equal(t, want, got, "2 to the %v", values[i])
			} else {
				require.InEpsilon(t, math.Exp2(float64(values[i])), got, 0x1p-21, "2 to the %v", values[i])
			}
		}
	})
}
