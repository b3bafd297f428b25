package prune_test

import (
	"cmp"
	"flag"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/espalier/espalier/internal/testbed"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/kernels/device"
	"github.com/espalier/espalier/nn/safetensors"
	"github.com/espalier/espalier/prune"
)

// check runs a property from a fixed seed, unless the command line gives rapid's own flags.
func check(t *testing.T, cases int, property func(*rapid.T)) {
	typed := map[string]bool{}
	flag.Visit(func(f *flag.Flag) { typed[f.Name] = true })
	for name, value := range map[string]any{"rapid.seed": 1, "rapid.checks": cases, "rapid.nofailfile": true} {
		if !typed[name] {
			require.NoError(t, flag.Lookup(name).Value.Set(fmt.Sprint(value)))
		}
	}
	rapid.Check(t, property)
}

// An oracle prunes by sorting.
type oracle struct {
	matrices []matrix
	kept     [][]bool
}

type place struct{ matrix, index int }

func (o oracle) lowestFirst(places []place) []place {
	magnitude := func(p place) float64 { return math.Abs(float64(o.matrices[p.matrix].values[p.index])) }
	places = slices.DeleteFunc(places, func(p place) bool { return !o.kept[p.matrix][p.index] })
	slices.SortStableFunc(places, func(a, b place) int { return cmp.Compare(magnitude(a), magnitude(b)) })
	return places
}

// ranked lists the weights that may go, in the order in which they do. Every run of width weights keeps
// its best few.
func (o oracle) ranked(members []int, width func(matrix) int, best func(matrix) int) []place {
	var candidates []place
	for _, i := range members {
		m := o.matrices[i]
		for first := 0; first < len(m.values); first += width(m) {
			var run []place
			for index := range width(m) {
				run = append(run, place{i, first + index})
			}
			run = o.lowestFirst(run)
			candidates = append(candidates, run[:max(0, len(run)-best(m))]...)
		}
	}
	return o.lowestFirst(candidates)
}

func drawMatrices(t *rapid.T) (o oracle) {
	const least = math.SmallestNonzeroFloat32
	awkward := rapid.SampledFrom([]float32{
		0, float32(math.Copysign(0, -1)), least, -least, 2 * least, 1e-39, 1, -1, math.Nextafter32(1, 2), math.MaxFloat32, -infinity,
	})
	for i := range rapid.IntRange(1, 3).Draw(t, "matrices") {
		rows, cols := rapid.IntRange(1, 5).Draw(t, "rows"), 4*rapid.IntRange(1, 18).Draw(t, "runs")
		values := rapid.SliceOfN(rapid.OneOf(awkward, rapid.Float32()), rows*cols, rows*cols).Draw(t, "values")
		o.matrices = append(o.matrices, matrix{fmt.Sprint(i), rows, cols, values})
		o.kept = append(o.kept, slices.Repeat([]bool{true}, len(values)))
	}
	return o
}

func TestMasksEqualASortsWithTiesZerosAndDenormals(t *testing.T) {
	size := func(m matrix) int { return len(m.values) }
	constant := func(value int) func(matrix) int { return func(matrix) int { return value } }
	methods := []struct {
		config      prune.Config
		width, best func(matrix) int
	}{
		{prune.Config{}, size, constant(0)},
		{prune.Config{Cap: 0.75}, size, func(m matrix) int { return size(m) / 4 }},
		{prune.Config{Pattern: prune.NOfM(1, 4)}, constant(4), constant(1)},
	}
	onEach(t, func(t *testing.T, dev kernels.Device) {
		cases := 200
		if dev.Info().Kind == "cuda" {
			cases = 25 // The simulator is slow.
		}
		check(t, cases, func(t *rapid.T) {
			o, method := drawMatrices(t), rapid.SampledFrom(methods).Draw(t, "method")
			method.config.Scope = rapid.SampledFrom([]prune.Scope{prune.Global, prune.Module}).Draw(t, "scope")
			r := open(t, dev, method.config, o.matrices...)
			defer r.close()
			groups := [][]int{[]int{0, 1, 2}[:len(o.matrices)]}
			if method.config.Scope == prune.Module {
				groups = slices.Collect(slices.Chunk(groups[0], 1))
			}
			for range 3 {
				// Three such shares leave more than the quarter that every method must.
				share := rapid.SampledFrom([]float64{0, 0.05, 0.125, 0.25, 0.3}).Draw(t, "share")
				for _, members := range groups {
					count := math.RoundToEven(share * float64(len(o.ranked(members, size, constant(0)))))
					for _, p := range o.ranked(members, method.width, method.best)[:int(count)] {
						o.kept[p.matrix][p.index] = false
					}
				}
				r.prune(prune.Share(share))
				require.Equal(t, slices.Concat(o.kept...), r.masks())
			}
		})
	})
}

// The file is from bench/make_masks.py, which describes it.
func TestMasksEqualPyTorchs(t *testing.T) {
	file, err := safetensors.Open("testdata/masks.safetensors")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, file.Close()) })
	var matrices []matrix
	scores := map[string][]float32{}
	for _, name := range []string{"a", "b", "c"} {
		info, _ := file.Lookup("weights/" + name)
		values, err := file.Float32s(info.Name)
		require.NoError(t, err)
		matrices = append(matrices, matrix{name, info.Shape[0], info.Shape[1], values})
		scores[name], err = file.Float32s("importance/" + name)
		require.NoError(t, err)
	}
	methods := map[string]prune.Config{
		"global": {Scope: prune.Global}, "module": {Scope: prune.Module}, "scores": {Scope: prune.Global, Scores: given(scores)},
	}
	for _, pattern := range []prune.Pattern{prune.Rows(prune.L1), prune.Rows(prune.L2), prune.Columns(prune.L1), prune.Columns(prune.L2)} {
		methods[pattern.String()] = prune.Config{Pattern: pattern}
	}
	onEach(t, func(t *testing.T, dev kernels.Device) {
		for method, config := range methods {
			r := start(t, dev, config, matrices...)
			for done, amount := range []prune.Amount{prune.Share(0.25), prune.Count(3), prune.Share(0.5)} {
				r.prune(amount)
				for _, m := range matrices {
					survivals, err := file.Bytes(method + "/" + m.name)
					require.NoError(t, err)
					var want []bool
					for _, count := range survivals {
						want = append(want, int(count) > done)
					}
					require.Equal(t, want, r.mask(m.name), "%s, after prune %d of %s", m.name, done+1, method)
				}
			}
		}
	})
}

func TestMasksAreTheSameOnEveryDeviceAndThreadCount(t *testing.T) {
	// Coarse values make ties that span threads and matrices.
	matrices := []matrix{normal("a", 272, 260, 1), normal("b", 8, 12, 3), normal("c", 36, 132, 0.5)}
	for _, m := range matrices {
		for i, value := range m.values {
			m.values[i] = float32(int(value*8)) / 8
		}
	}
	var devices []kernels.Device
	for _, name := range testbed.Devices() {
		devices = append(devices, testbed.Open(t, name, kernels.FP32))
	}
	for _, threads := range []int{1, 3, 8} {
		dev, err := device.Open("cpu", device.WithThreads(threads))
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, dev.Close()) })
		devices = append(devices, dev)
	}
	for _, config := range []prune.Config{
		{Scope: prune.Global},
		{Scope: prune.ERK, Criterion: prune.Random},
		{Scope: prune.Normalized, Criterion: prune.Saliency, Cap: 0.42},
		{Scope: prune.Module, Pattern: prune.NOfM(2, 4)},
		{Scope: prune.Normalized, Pattern: prune.Blocks(4, 4, prune.L2)},
		{Pattern: prune.Columns(prune.L1), Criterion: prune.Random},
	} {
		var want []bool
		for i, dev := range devices {
			r := open(t, dev, config, matrices...)
			for _, m := range matrices {
				r.setGradient(m.name, normal("gradient", m.rows, m.cols, 1).values)
			}
			r.prune(prune.Target(0.2))
			r.prune(prune.Target(0.4))
			if i == 0 {
				want = r.masks()
			}
			assert.True(t, slices.Equal(want, r.masks()), "%+v on %+v", config, dev.Info())
			r.close()
		}
	}
}
