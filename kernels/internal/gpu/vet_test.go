//go:build cuda

package gpu

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/espalier/espalier/cuda/sim"
	"github.com/espalier/espalier/kernels"
)

// plant puts a variant of the plain kernel at the head of the table, with a change to its forward
// products, and counts their plans in trials. Verdicts go to an empty cache.
func plant(t *testing.T, dev *device, change func(*product)) (trials *int) {
	// This loads the kernels while the usual cache still has them.
	for kind := range productKinds {
		_, err := dev.try(use{plainVariant, kind})
		require.NoError(t, err)
	}
	t.Setenv("ESPALIER_CACHE", t.TempDir())

	trials = new(int)
	planted, table := plainVariant, variants
	planted.rate = 1e9
	planted.method = &method{
		name: "planted", source: plainMethod.source, operand: kernels.Float32,
		suits: func(_ variant, pr product) bool { return pr.kind == forwardProduct },
		launch: func(p *plan, s schedule, pr product) {
			*trials += oneIf(p.forced != nil)
			change(&pr)
			p.add(s.launchOf(pr))
		},
	}
	variants = slices.Concat([]variant{planted}, table)
	t.Cleanup(func() { variants = table })
	return trials
}

// forget makes the device know no more of its variants than a new process would.
func (d *device) forget() {
	clear(d.vetted)
	clear(d.dropped)
}

func compileSquare(t *testing.T, dev *device, x kernels.Tensor) (*program, error) {
	compiled, err := dev.Compile([]kernels.Op{&kernels.Matmul{X: x, W: kernels.Weights{Values: x}, Y: x}}, kernels.Tensor{})
	if err != nil {
		return nil, err
	}
	t.Cleanup(func() { _ = compiled.Close() }) // After a crash it fails.
	return compiled.(*program), nil
}

func TestAWrongVariantIsDroppedWithAWarning(t *testing.T) {
	dev := open(t, 0, kernels.FP32)
	var warnings []string
	dev.warn = func(warning string) { warnings = append(warnings, warning) }
	x := place(t, dev, kernels.Float32, 80, 80)
	trials := plant(t, dev, func(pr *product) { pr.operands.a.cols-- })

	for process := 1; process <= 2; process++ {
		*trials = 0
		dev.forget()
		compiled, err := compileSquare(t, dev, x)
		require.NoError(t, err)
		assert.Equal(t, []string{plainVariant.String()}, compiled.variantsInUse())
		require.Len(t, warnings, process)
		assert.Regexp(t, "planted.* will not be used for forward products .* the plain kernel gave .* delete ", warnings[process-1])
		assert.Equal(t, process == 1, *trials > 0, "only the first process holds a trial")
	}
}

func TestARightVariantIsCheckedOnceAndInNoDeviceMemory(t *testing.T) {
	dev := open(t, 0, kernels.FP32)
	x := place(t, dev, kernels.Float32, 8, 8)
	trials := plant(t, dev, func(*product) {})
	before := sim.ReadCounters(t)

	tried := func() bool {
		*trials = 0
		dev.forget()
		compiled, err := compileSquare(t, dev, x)
		require.NoError(t, err)
		assert.Contains(t, compiled.variantsInUse()[0], "planted")
		return *trials > 0
	}
	t.Run("a dry run gives no verdict, and says so once", func(t *testing.T) {
		sim.Dry(t)
		var warnings []string
		defer func(usual func(string)) { dev.warn = usual }(dev.warn)
		dev.warn = func(warning string) { warnings = append(warnings, warning) }
		assert.True(t, tried())
		assert.True(t, tried())
		require.Len(t, warnings, 1)
		assert.Regexp(t, "planted.* used unchecked", warnings[0])
	})
	assert.True(t, tried())
	assert.False(t, tried())

	after := sim.ReadCounters(t)
	assert.Equal(t, before.Allocations, after.Allocations)
	assert.Equal(t, before.PinnedBytes, after.PinnedBytes)
}

func TestAPlainKernelThatWritesNothingPassesNoVariant(t *testing.T) {
	verdict, err := judge([]float32{untouched, untouched}, []float32{1, 2})
	assert.Empty(t, verdict)
	assert.ErrorContains(t, err, "left its result unwritten")
}

func TestAVariantThatFaultsIsLeftOutByTheNextProcess(t *testing.T) {
	sim.Require(t) // On a GPU the fault would spoil the tests that follow.
	opened, err := Open(simulatedHopper, kernels.FP32, nil)
	require.NoError(t, err)
	dev := opened.(*device)
	defer func() { _ = dev.Close() }() // It repeats the fault.
	x := place(t, dev, kernels.Float32, 80, 80)
	plant(t, dev, func(pr *product) { pr.operands.a.data = scratchAlignment })
	_, err = compileSquare(t, dev, x)
	require.ErrorContains(t, err, "run again, and it will be left out")

	entries, err := filepath.Glob(filepath.Join(os.Getenv("ESPALIER_CACHE"), verdictKind, "*[0-9a-f]"))
	require.NoError(t, err)
	require.Len(t, entries, 1)
	verdict, err := os.ReadFile(entries[0])
	require.NoError(t, err)
	assert.Regexp(t, "^"+verdictFailed+"it crashed", string(verdict))
}
