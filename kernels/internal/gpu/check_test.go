//go:build cuda

package gpu

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/espalier/espalier/cuda/sim"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/kernels/kerneltest"
)

// A process is what one process does with a GPU: it opens it, compiles one op and closes it.
type process struct {
	warnings []string
	variants []string
	forms    [formCount]bool // that were dropped
	trials   bool            // whether any kernel ran
	err      error
}

func compileOnce(t *testing.T, makeOp func(dev kernels.Device) kernels.Op) (p process) {
	opened, err := Open(0, kernels.FP32, func(warning string) { p.warnings = append(p.warnings, warning) })
	require.NoError(t, err)
	dev := opened.(*device)
	defer func() { _ = dev.Close() }() // After a crash it fails.
	op := makeOp(dev)
	scratch := place(t, dev, kernels.Byte, 1, int(dev.ScratchBytes(op))+scratchAlignment)
	before := sim.ReadCounters(t)
	compiled, err := dev.Compile([]kernels.Op{op}, scratch)
	after := sim.ReadCounters(t)
	assert.Equal(t, before.Allocations, after.Allocations, "a check takes no device memory")
	if p.err, p.forms, p.trials = err, dev.droppedForms, after.Kernels > before.Kernels; err == nil {
		assert.Equal(t, before.PinnedBytes, after.PinnedBytes)
		p.variants = compiled.(*program).variantsInUse()
	}
	return p
}

func argMaxOf(t *testing.T) func(kernels.Device) kernels.Op {
	return func(dev kernels.Device) kernels.Op {
		return &kernels.ArgMax{X: place(t, dev, kernels.Float32, 4, 8), Index: place(t, dev, kernels.Int32, 1, 4)}
	}
}

// decodingOf is a product that goes to the skinny variant.
func decodingOf(t *testing.T) func(kernels.Device) kernels.Op {
	return func(dev kernels.Device) kernels.Op {
		w := kernels.Weights{Values: place(t, dev, kernels.Float32, 64, 64)}
		return &kernels.Matmul{X: place(t, dev, kernels.Float32, 1, 64), W: w, Y: place(t, dev, kernels.Float32, 1, 64)}
	}
}

func startChecks(t *testing.T) {
	sim.IgnoreRaces(t) // The bugs here must show as wrong answers, as on a GPU.
	CheckAfresh(t)
}

func TestAKernelIsCheckedOnceForEachBuild(t *testing.T) {
	startChecks(t)
	first, second := compileOnce(t, argMaxOf(t)), compileOnce(t, argMaxOf(t))
	assert.Equal(t, process{trials: true}, first)
	assert.Equal(t, process{}, second)

	Plant(t, Edit{"argmax.cu", "", "> best)", ">= best)"})
	for range 2 {
		assert.Regexp(t, `^the kernel argmax fails its check on the Simulated H100 \(sm_90, fp32\): argmax, case .* but must be`,
			compileOnce(t, argMaxOf(t)).err)
	}
	t.Setenv(checkVariable, "0")
	assert.Equal(t, process{}, compileOnce(t, argMaxOf(t)))
}

func TestADryRunSaysThatItChecksNothing(t *testing.T) {
	startChecks(t)
	t.Setenv("ESPALIER_SIM_DRY", "1")
	p := compileOnce(t, argMaxOf(t))
	assert.False(t, p.trials)
	assert.Regexp(t, "used unchecked", p.warnings)
}

func TestAWrongVariantIsDroppedWithAWarning(t *testing.T) {
	startChecks(t)
	Plant(t, Edit{"matmul_skinny.cu", "", "__syncthreads();", ""})
	for process := range 2 {
		p := compileOnce(t, decodingOf(t))
		require.NoError(t, p.err)
		assert.Regexp(t, `^\[plain`, p.variants)
		require.Len(t, p.warnings, 1)
		assert.Regexp(t, `^the kernel skinny_\w+ fails its check on the Simulated H100 .* without it for forward products`, p.warnings[0])
		assert.Equal(t, process == 0, p.trials, "only the first process holds a trial")
	}
}

func TestAVariantThatFaultsIsLeftOutByTheNextProcess(t *testing.T) {
	startChecks(t)
	Plant(t, Edit{"matmul_skinny.cu", "", "__syncthreads();", "__trap();"})
	assert.Regexp(t, `skinny.* fails its check .*: run again, and skinny_\w+ will be left out`, compileOnce(t, decodingOf(t)).err)
	next := compileOnce(t, decodingOf(t))
	require.NoError(t, next.err)
	assert.Regexp(t, `^\[plain`, next.variants)
	assert.Regexp(t, "calls __trap", next.warnings)
}

func TestAKernelThatAllVariantsNeedIsNotBlamedOnThem(t *testing.T) {
	startChecks(t)
	Plant(t, Edit{"pack.cu", "", "run.repack(", "weights[3] = 0.0f, run.repack("})
	p := compileOnce(t, decodingOf(t))
	assert.Regexp(t, `^one of the kernels census, pack fails its check`, p.err)
	assert.Empty(t, p.warnings)
}

// The mask has not been seen yet, so no launch of the op has that kernel.
func TestAFormWithAWrongKernelIsDroppedBeforeAnyMaskAsksForIt(t *testing.T) {
	startChecks(t)
	Plant(t, Edit{"form_rows.cu", "", "atomicAdd(&table.header->count, through)", "0"})
	p := compileOnce(t, func(dev kernels.Device) kernels.Op {
		return &kernels.Pack{Weights: []kernels.Weights{{
			Values: place(t, dev, kernels.Float32, 64, 64), Mask: place(t, dev, kernels.Bit, 64, 64),
			Packed: place(t, dev, kernels.Byte, 1, int(packedBytes(dev, 64, 64, true))),
		}}}
	})
	require.NoError(t, p.err)
	assert.Equal(t, [formCount]bool{rowsForm: true}, p.forms)
	assert.Regexp(t, `fails its check .* without the form of weights`, p.warnings)

	c, sparse := chipOf(t, 70, kernels.FP32), censusWith(2048, 512, 1, censusTile*censusTile*95/100)
	require.Equal(t, rowsForm, c.chooseForm(sparse))
	c.droppedForms = p.forms
	assert.Equal(t, denseForm, c.chooseForm(sparse))
}

func TestAKernelThatNoCaseRunsIsNotPassedInSilence(t *testing.T) {
	startChecks(t)
	usual := planners["argmax"]
	t.Cleanup(func() { planners["argmax"] = usual })
	planners["argmax"] = func(p *plan, op kernels.Op) {
		if usual(p, op); op.(*kernels.ArgMax).X.Rows == 4 && op.(*kernels.ArgMax).X.Cols == 8 {
			p.launches[0].defines = defines{"RARE": 1}
		}
	}
	for range 2 {
		assert.Equal(t, []string{"the kernel argmax is used unchecked, since no case of the op argmax runs it"}, compileOnce(t, argMaxOf(t)).warnings)
	}
}

func TestACheckOnDemandReplacesEarlierVerdicts(t *testing.T) {
	startChecks(t)
	require.True(t, compileOnce(t, argMaxOf(t)).trials)
	dev := open(t, 0, kernels.FP32)
	check := func() (int, error) { return dev.checkOps([]string{"argmax", "fill"}) }
	tried, err := check()
	require.NoError(t, err)
	assert.Equal(t, 2, tried)

	// The GPU goes wrong, and the build stays the same.
	usual := planners["argmax"]
	t.Cleanup(func() { planners["argmax"] = usual })
	planners["argmax"] = func(p *plan, op kernels.Op) {
		usual(p, op)
		p.launches[0].grid.x = 1
	}
	require.NoError(t, compileOnce(t, argMaxOf(t)).err)
	_, err = check()
	assert.ErrorContains(t, err, "the kernel argmax fails its check")
	assert.Error(t, compileOnce(t, argMaxOf(t)).err)
}

// Whatever the table can choose for masked weights is among the launchSets of a product whose mask is unknown.
func TestEveryVariantIsForeseen(t *testing.T) {
	for _, version := range []int{70, 75, 86, 90} {
		c := chipOf(t, version, kernels.AutoPrecision)
		foreseen := map[variant]bool{}
		for _, op := range productOps {
			cases := kerneltest.Cases(c, op)
			steps, err := c.planCase(cases[1])
			require.NoError(t, err)
			for _, p := range c.launchSets(steps[0]) {
				foreseen[p.variant] = true
			}
		}
		delete(foreseen, variant{})
		assert.ElementsMatch(t, c.usableVariants(), slices.Collect(maps.Keys(foreseen)), "sm_%d", version)
	}
}

// attentionsOf lists both ops at every head width, with and without groups and dropout, for decoding and for long sequences.
func attentionsOf(operand kernels.DType) (ops []kernels.Op) {
	const rows, heads = 2048, 4
	list := kernels.NewTensor(kernels.Int32, 1, 2)
	for width := 1; width <= 264; width++ {
		for _, shape := range []struct{ queries, group int }{{1, 1}, {1, 2}, {1024, 1}} {
			q, k := kernels.NewTensor(operand, rows, heads*width), kernels.NewTensor(operand, rows, heads*width/shape.group)
			op := kernels.Attention{
				Queries: kernels.Spans{Start: list, Length: list, Longest: shape.queries}, Keys: kernels.Spans{Start: list, Length: list, Longest: 1024},
				Heads: heads, Q: q, K: k, V: k, Out: q, LogSum: kernels.NewTensor(kernels.Float32, rows, heads),
			}
			dropping := op
			dropping.Dropout = kernels.Dropout{Rate: 0.1, Keys: kernels.NewTensor(kernels.Int32, 1, q.Rows)}
			for _, op := range []kernels.Attention{op, dropping} {
				ops = append(ops, &op, &kernels.AttentionGrad{Attention: op, DOut: q, DQ: q, DK: k, DV: k})
			}
		}
	}
	return ops
}

// Attention is compiled for each shape of head, and a kernel that no case runs would be used unchecked.
func TestEveryKernelOfAttentionHasACase(t *testing.T) {
	for _, version := range []int{70, 75, 80, 86, 90} {
		c := chipOf(t, version, kernels.FP16)
		reached, missed := map[kernelKey]launch{}, map[kernelKey]bool{}
		for _, test := range slices.Concat(kerneltest.Cases(c, "attention"), kerneltest.Cases(c, "attention_grad")) {
			steps, err := c.planCase(test)
			require.NoError(t, err)
			noteLaunches(reached, steps)
		}
		for _, op := range attentionsOf(c.operand) {
			planned, err := c.plan(op, 0)
			require.NoError(t, err)
			for _, l := range planned.launches {
				if key := kernelKeyOf(op.Name(), l); reached[key].kernel == "" {
					missed[key] = true
				}
			}
		}
		assert.Empty(t, missed, "sm_%d", version)
	}
}
