//go:build cuda

package gpu

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/espalier/espalier/cuda/sim"
	"github.com/espalier/espalier/internal/element"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/kernels/kerneltest"
)

// kindsOf lists the products that a variant computes, given a mask that suits it.
func kindsOf(v variant) (kinds []productKind) {
	counted := censusWith(512, 512, 0, 0)
	for kind := range productKinds {
		if v.computes(productOf(kind, 16, packing{counted, v.form})) {
			kinds = append(kinds, kind)
		}
	}
	return kinds
}

// checkVariant runs a case that has several tiles and a mask that suits the variant, and sees that no other stood in.
func checkVariant(t *testing.T, dev *device, v variant, kind productKind) {
	name := [formCount]string{denseForm: "40x512→128", tilesForm: "20x330→200", twoOfFourForm: "131x262→134", rowsForm: "131x150→70"}[v.form]
	if v.form == denseForm && v.mostRows == 0 {
		name = "131x262→134"
	}
	cases := kerneltest.Cases(dev, productOps[kind])
	at := slices.IndexFunc(cases, func(c kerneltest.Case) bool { return strings.HasPrefix(c.Name(), name) })
	dev.forced = &schedule{v, 1}
	recorder := &recorder{device: dev, launched: map[kernelKey]launch{}}
	require.NoError(t, cases[at].Check(recorder))
	assert.True(t, slices.ContainsFunc(slices.Collect(maps.Values(recorder.launched)), func(l launch) bool { return l.use == use{v, kind} }))
}

func TestVariantsHaveNoBankConflict(t *testing.T) {
	sim.Require(t)
	for _, dev := range []*device{openTensorCores(t), open(t, 0, kernels.FP32)} {
		for _, v := range variants {
			if !dev.canRun(v) && v.source != "matmul_two_of_four.cu" || v.operand != dev.operand || v.form == denseForm && v.mostRows == 0 && v.method != plainMethod {
				continue
			}
			for _, kind := range kindsOf(v) {
				t.Run(fmt.Sprint(v, "/", kind), func(t *testing.T) {
					traffic := sim.CountTraffic(t, func() { checkVariant(t, dev, v, kind) })
					for _, accesses := range []sim.Accesses{traffic.MatrixLoads, traffic.AsyncStores, traffic.SharedLoads, traffic.SharedStores} {
						assert.Zero(t, accesses.Excess(), "%+v", traffic)
					}
					assert.Positive(t, traffic.SharedLoads.Requests)
				})
			}
		}
	}
}

func TestAStepFollowsItsMaskAndStaysOneLaunch(t *testing.T) {
	sim.Require(t)
	const rows, side = 4096, 512
	dev := open(t, simulatedHopper, kernels.BF16)
	w := kernels.Weights{
		Values: place(t, dev, kernels.Float32, side, side), Mask: place(t, dev, kernels.Bit, side, side),
		Packed: place(t, dev, kernels.Byte, 1, int(packedBytes(dev, side, side, true))),
	}
	// With no live row the kernels end at once.
	live := kernels.Live{Count: place(t, dev, kernels.Int32, 1, 1)}
	require.NoError(t, live.Count.Buffer.Write(0, make([]byte, 4)))
	x, y := place(t, dev, kernels.BFloat16, rows, side), place(t, dev, kernels.BFloat16, rows, side)
	pack := &kernels.Pack{Weights: []kernels.Weights{w}}
	ops := []kernels.Op{&kernels.Matmul{Live: live, X: x, W: w, Y: y}, &kernels.MatmulInputGrad{Live: live, DY: y, W: w, DX: x}}
	scratch := place(t, dev, kernels.Byte, 1, int(max(dev.ScratchBytes(pack), dev.ScratchBytes(ops[0]))))
	packing, err := dev.Compile([]kernels.Op{pack}, scratch)
	require.NoError(t, err)
	step, err := dev.Compile(ops, scratch)
	require.NoError(t, err)
	allocations := sim.ReadCounters(t).Allocations

	for _, test := range []struct {
		want string
		word func(row, word int) uint32
	}{
		{"two_of_four mma", func(int, int) uint32 { return 0x33333333 }},
		{"two_of_four two_of_four", func(row, _ int) uint32 { return 0x33333333 << (row % 2 * 2) }},
		{"mma_tiles mma_tiles", func(row, word int) uint32 { return -uint32(oneIf(row/64 == word/2)) }},
		{"mma mma", func(row, word int) uint32 { return 0x33333333 | uint32(oneIf(row == side-1 && word == 15))<<31 }},
	} {
		words := make([]uint32, side*side/32)
		for i := range words {
			words[i] = test.word(i/(side/32), i%(side/32))
		}
		require.NoError(t, w.Mask.Buffer.Write(0, element.Bytes(words)))
		require.NoError(t, packing.Run())
		require.NoError(t, step.Run())
		var methods []string
		for _, name := range step.(*program).variantsInUse() {
			methods = append(methods, name[:strings.IndexAny(name, "123456789")-1])
		}
		assert.Equal(t, test.want, strings.Join(methods, " "))

		graph, before := step.(*program).segments[0].graph, sim.ReadCounters(t)
		require.NoError(t, step.Run())
		after := sim.ReadCounters(t)
		assert.Equal(t, before.GraphLaunches+1, after.GraphLaunches)
		assert.Equal(t, before.Waits, after.Waits)
		assert.Equal(t, allocations, after.Allocations)

		require.NoError(t, packing.Run())
		require.NoError(t, step.Run())
		assert.Same(t, graph, step.(*program).segments[0].graph, "the same mask needs no new capture")
	}
}
