//go:build cuda

package cuda_test

import (
	"errors"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/espalier/espalier/cuda"
	"github.com/espalier/espalier/cuda/internal/cudatest"
	"github.com/espalier/espalier/cuda/sim"
)

const addSource = `extern "C" __global__ void add(int *values, int amount) { values[threadIdx.x] += amount; }`

func TestCopiesAndFillsAcrossStreams(t *testing.T) {
	r := cudatest.Open(t, 0, addSource)
	pinned, err := r.AllocPinned(8)
	require.NoError(t, err)
	other, err := r.NewStream()
	require.NoError(t, err)
	start, err := r.NewEvent()
	require.NoError(t, err)
	written, err := r.NewEvent()
	require.NoError(t, err)
	host, device := pinned.Bytes(), r.Reserve(8)
	copy(host, "abc")
	require.NoError(t, errors.Join(
		r.Stream.Record(start), r.Stream.Fill(device, '.', 8), r.Stream.Write(device, host[:3]), r.Stream.Write(0, nil),
		r.Stream.Copy(device+4, device, 3), r.Stream.Record(written),
		other.After(written), other.Read(host, device), other.Wait(), written.Wait()))
	assert.Equal(t, "abc.abc.", string(host))
	_, err = written.Since(start)
	assert.NoError(t, err)
}

func TestAGraphReplaysWhatWasCaptured(t *testing.T) {
	r := cudatest.Open(t, 0, addSource)
	values := r.Upload([]int32{1, 2})
	add, err := r.Module.Function("add")
	require.NoError(t, err)
	refusal := errors.New("the recording failed")
	_, err = r.Stream.Capture(func() error { return refusal })
	require.ErrorIs(t, err, refusal)

	graph, err := r.Stream.Capture(func() error { return r.Stream.Launch(add, cudatest.Shape(1, 2), values, int32(10)) })
	require.NoError(t, err)
	assert.Equal(t, []int32{1, 2}, cudatest.Download[int32](r, values, 2))
	require.NoError(t, errors.Join(r.Stream.Replay(graph), r.Stream.Replay(graph), graph.Close()))
	assert.Equal(t, []int32{21, 22}, cudatest.Download[int32](r, values, 2))
	assert.ErrorContains(t, r.Stream.Replay(graph), "closed")
}

func TestACaptureLeavesOtherContextsFree(t *testing.T) {
	r, other := cudatest.Open(t, 0, addSource), cudatest.Open(t, 0, addSource)
	_, err := r.Stream.Capture(func() error {
		assert.Equal(t, []int32{5}, cudatest.Download[int32](other, other.Upload([]int32{5}), 1))
		return other.Wait()
	})
	assert.NoError(t, err)
}

func TestOutOfMemoryIsTypedAndHarmless(t *testing.T) {
	r := cudatest.Open(t, 0, addSource)
	need := 2 * r.Device().Memory
	_, err := r.Alloc(need)
	var full *cuda.OutOfMemoryError
	require.ErrorAs(t, err, &full)
	assert.Equal(t, need, full.Need)
	assert.Positive(t, full.Free)
	assert.LessOrEqual(t, full.Free, full.Total)
	_, err = r.Alloc(-1)
	assert.ErrorContains(t, err, "-1 bytes")
	assert.Zero(t, r.Reserve(0)%256)
}

func TestLaunchChecksItsArguments(t *testing.T) {
	r := cudatest.Open(t, 0, addSource)
	values, shape := r.Reserve(4), cudatest.Shape(1, 1)
	assert.ErrorContains(t, r.Launch("add", shape, values, 1), "argument 1 is a int")
	assert.ErrorContains(t, r.Launch("add", cudatest.Shape(1<<32+1, 1), values, int32(1)), "out of range")
	assert.ErrorContains(t, r.Launch("add", cudatest.Shape(0, 1), values, int32(1)), "CUDA_ERROR_INVALID_VALUE")
	_, err := r.Module.Function("subtract")
	assert.ErrorContains(t, err, "kernel subtract")
	if driver := r.Device().Driver; driver.Major == 12 && driver.Minor < 4 {
		t.Skip("NOT TESTED: this driver cannot tell the sizes of parameters")
	}
	assert.ErrorContains(t, r.Launch("add", shape, values), "sizes [8 4], but the arguments have sizes [8]")
	assert.ErrorContains(t, r.Launch("add", shape, values, int64(1)), "sizes [8 8]")
}

func TestServesManyGoroutines(t *testing.T) {
	r := cudatest.Open(t, 0, addSource)
	value := r.Upload([]int32{0})
	var group sync.WaitGroup
	for range 50 {
		group.Go(func() { assert.NoError(t, r.Launch("add", cudatest.Shape(1, 1), value, int32(1))) })
	}
	group.Wait()
	assert.Equal(t, []int32{50}, cudatest.Download[int32](r, value, 1))
}

func TestCloseFreesAllThatAContextOwns(t *testing.T) {
	// This one keeps the primary context alive, so the driver frees nothing by itself.
	keeper := cudatest.Open(t, 0, addSource)
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	before := sim.ReadCounters(t)
	r := cudatest.Open(t, 0, addSource)
	pinned, err := r.AllocPinned(100)
	require.NoError(t, err)
	event, err := r.NewEvent()
	require.NoError(t, err)
	assert.ErrorContains(t, keeper.Stream.Record(event), "another context")
	require.NoError(t, r.Launch("add", cudatest.Shape(1, 1), r.Reserve(4), int32(1)))

	require.NoError(t, errors.Join(r.Close(), r.Close(), pinned.Close()))
	after := sim.ReadCounters(t)
	assert.Equal(t, []int64{before.Bytes, before.PinnedBytes, before.Handles}, []int64{after.Bytes, after.PinnedBytes, after.Handles})
	assert.ErrorContains(t, r.Stream.Wait(), "closed")
}

func TestOpenNamesTheLastDevice(t *testing.T) {
	_, err := cuda.Open(99)
	assert.ErrorIs(t, err, cuda.ErrNoGPU)
	assert.ErrorContains(t, err, "the last one is cuda:")
}
