//go:build cuda

package gpu

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/espalier/espalier/cuda"
	"github.com/espalier/espalier/cuda/sim"
	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/kernels/kerneltest"
	"github.com/espalier/espalier/kernels/kerneltest/devicetest"
)

func TestMain(m *testing.M) { sim.Main(m) }

// The simulator's devices.
const (
	simulatedHopper = 0
	simulatedTuring = 1
)

// open leaves out the check on first use, which would hide what a test has to say of a wrong kernel.
func open(t *testing.T, ordinal int, precision kernels.Precision) *device {
	t.Helper()
	dev, err := openUnchecked(ordinal, precision, func(warning string) { t.Error(warning) })
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, dev.Close()) })
	return dev
}

// place gives a tensor a buffer of its own, which lasts as long as the device.
func place(t *testing.T, dev kernels.Device, dtype kernels.DType, rows, cols int) kernels.Tensor {
	t.Helper()
	tensor := kernels.NewTensor(dtype, rows, cols)
	buffer, err := dev.Alloc(tensor.Bytes())
	require.NoError(t, err)
	return tensor.At(buffer, 0)
}

func TestClose(t *testing.T) { devicetest.RunClose(t, open(t, 0, kernels.AutoPrecision)) }

func TestAPlanMadeWithoutTheGPUHoldsOnIt(t *testing.T) {
	dev := open(t, 0, kernels.AutoPrecision)
	target, err := Describe(dev.Info().Kernels, kernels.AutoPrecision)
	require.NoError(t, err)
	for _, op := range kerneltest.Ops(dev) {
		assert.Equal(t, dev.ScratchBytes(op), target.ScratchBytes(op), op.Name())
	}
	assert.Equal(t, packedBytes(dev, 100, 37, true), packedBytes(target, 100, 37, true))
}

func TestTransfersLargerThanTheStagingRing(t *testing.T) {
	const size = stagingSlots*slotBytes + slotBytes + 5
	buffer := place(t, open(t, 0, kernels.AutoPrecision), kernels.Byte, 1, size).Buffer
	want := make([]byte, size)
	_, err := rand.NewChaCha8([32]byte{}).Read(want)
	require.NoError(t, err)
	require.NoError(t, buffer.Write(0, want))

	// The first read's slot is taken again before anyone waits for it.
	early, got := make([]byte, 3), make([]byte, size)
	wait := buffer.ReadLater(1, early)
	require.NoError(t, buffer.Read(0, got))
	require.NoError(t, buffer.Write(0, make([]byte, 8)))
	require.NoError(t, wait())
	assert.Equal(t, want[1:4], early)
	assert.True(t, bytes.Equal(want, got))
}

func TestAReadOutlivesItsDevice(t *testing.T) {
	dev := open(t, 0, kernels.AutoPrecision)
	buffer, got := place(t, dev, kernels.Byte, 1, 4).Buffer, make([]byte, 4)
	require.NoError(t, buffer.Write(0, []byte{1, 2, 3, 4}))
	wait := buffer.ReadLater(0, got)
	require.NoError(t, dev.Close())
	require.NoError(t, wait())
	assert.Equal(t, []byte{1, 2, 3, 4}, got)
}

func TestAStepIsOneGraphLaunchAndNeverWaits(t *testing.T) {
	sim.Require(t)
	dev := open(t, simulatedHopper, kernels.AutoPrecision)
	x := place(t, dev, kernels.Float32, 4, 4)
	before := sim.ReadCounters(t)
	program, err := dev.Compile(slices.Repeat([]kernels.Op{kernels.Increase(kernels.Live{}, x, x)}, 5), kernels.Tensor{})
	require.NoError(t, err)
	require.NoError(t, x.Buffer.Write(0, make([]byte, x.Bytes())))
	require.NoError(t, program.Run())
	wait := x.Buffer.ReadLater(0, make([]byte, 4))

	after := sim.ReadCounters(t)
	assert.Equal(t, before.GraphLaunches+1, after.GraphLaunches)
	assert.Equal(t, before.Kernels+5, after.Kernels)
	assert.Equal(t, before.Launches, after.Launches)
	assert.Equal(t, before.Allocations, after.Allocations)
	assert.Equal(t, before.BlockingCopies, after.BlockingCopies)
	assert.Equal(t, before.Waits, after.Waits)
	assert.NoError(t, wait())
}

// oversized is an op whose launch the driver refuses.
type oversized struct{ kernels.Fill }

func (*oversized) Name() string { return "oversized" }

func TestFailuresAreExplainedAndLeakNothing(t *testing.T) {
	before := sim.ReadCounters(t)

	_, err := Open(simulatedTuring, kernels.BF16, nil)
	assert.ErrorContains(t, err, "this GPU is sm_75")
	assert.True(t, fault.IsInput(err))
	_, err = Open(7, kernels.AutoPrecision, nil)
	assert.ErrorIs(t, err, cuda.ErrNoGPU)

	dev := open(t, simulatedHopper, kernels.AutoPrecision)
	fill := kernels.Fill{Out: place(t, dev, kernels.Byte, 1, 64)}
	register(func(p *plan, op *oversized) {
		planFill(p, &op.Fill)
		p.launches[0].shared = 1 << 20
	})
	defer delete(planners, "oversized")
	_, err = dev.Compile([]kernels.Op{&fill, &oversized{fill}}, kernels.Tensor{})
	assert.ErrorContains(t, err, "oversized (Out byte[1, 64]): fill.cu: kernel fill with")

	sim.FailAllocation(t, 1)
	_, err = dev.Alloc(1000)
	var refusal *kernels.OutOfMemoryError
	require.ErrorAs(t, err, &refusal)
	assert.EqualValues(t, 1000, refusal.Need)

	program, err := dev.Compile([]kernels.Op{&fill}, kernels.Tensor{})
	require.NoError(t, err, "the device is still usable")
	require.NoError(t, program.Run())
	require.NoError(t, dev.Close())
	after := sim.ReadCounters(t)
	assert.Equal(t, before.Bytes, after.Bytes)
	assert.Equal(t, before.PinnedBytes, after.PinnedBytes)
	assert.Equal(t, before.Handles, after.Handles)
}

func TestAProductNeedsItsPackedWeights(t *testing.T) {
	dev := open(t, 0, kernels.FP32)
	square := func() kernels.Tensor { return place(t, dev, kernels.Float32, 8, 8) }
	op := &kernels.Matmul{X: square(), W: kernels.Weights{Values: square(), Mask: place(t, dev, kernels.Bit, 8, 8)}, Y: square()}
	_, err := dev.Compile([]kernels.Op{op}, kernels.Tensor{})
	assert.ErrorContains(t, err, fmt.Sprint("the packed form of float32[8, 8] has 0 bytes, but needs ", packedBytes(dev, 8, 8, true)))
}

// variantsInUse names the variant of each matrix product, in order, as of the last compilation or run.
func (p *program) variantsInUse() (names []string) {
	for _, s := range p.segments {
		for _, step := range s.steps {
			for _, l := range step.launches {
				if l.isVariant() {
					names = append(names, l.use.variant.String())
				}
			}
		}
	}
	return names
}
