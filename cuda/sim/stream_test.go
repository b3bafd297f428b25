//go:build cuda

package sim_test

import (
	"errors"
	"math"
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/espalier/espalier/cuda"
	"github.com/espalier/espalier/cuda/internal/cudatest"
	"github.com/espalier/espalier/cuda/sim"
)

func TestDeviceMemoryStartsAsGarbageAndIsClosedToTheHost(t *testing.T) {
	r := cudatest.Open(t, 0, bugs)
	data := r.Reserve(400)
	for _, value := range cudatest.Download[float32](r, data, 100) {
		require.True(t, math.IsNaN(float64(value)))
	}
	// A system call reports the bad address that a plain read would crash on.
	file, err := os.CreateTemp(t.TempDir(), "")
	require.NoError(t, err)
	_, _, errno := syscall.Syscall(syscall.SYS_WRITE, file.Fd(), uintptr(data), 1)
	assert.Equal(t, syscall.EFAULT, errno)
	require.NoError(t, file.Close())

	assert.ErrorContains(t, r.Stream.Write(data+397, make([]byte, 4)), "offset 397 of a block of 400 bytes")
	assert.ErrorContains(t, r.Stream.Fill(data, 0, 401), "401 bytes at offset 0")
	assert.ErrorContains(t, r.Stream.Copy(data, data+4, 8), "overlap")
}

func TestKernelsReachOnlyLiveMemoryOfTheirDevice(t *testing.T) {
	for message, pointer := range map[string]func(*testing.T, *cudatest.Rig) cuda.Pointer{
		"freed or unallocated": func(t *testing.T, r *cudatest.Rig) cuda.Pointer {
			memory, err := r.Alloc(512)
			require.NoError(t, err)
			require.NoError(t, memory.Close())
			r.Reserve(512)
			return memory.Pointer()
		},
		"on device 1": func(t *testing.T, _ *cudatest.Rig) cuda.Pointer {
			other := cudatest.Open(t, 1, "")
			data := other.Upload(countTo(128))
			require.NoError(t, other.Wait())
			return data
		},
	} {
		t.Run(message, func(t *testing.T) {
			r := cudatest.Open(t, 0, bugs)
			require.NoError(t, r.Launch("increment", twoBlocks, pointer(t, r), correct))
			assert.ErrorContains(t, r.Wait(), message)
		})
	}
}

func TestStreamsWorkAsLateAsTheyMay(t *testing.T) {
	r := cudatest.Open(t, 0, bugs)
	pinned, err := r.AllocPinned(2)
	require.NoError(t, err)
	event, err := r.NewEvent()
	require.NoError(t, err)
	other, err := r.NewStream()
	require.NoError(t, err)
	host, data := pinned.Bytes(), r.Upload([]byte{1})
	require.NoError(t, r.Wait())

	copy(host, []byte{2, 0})
	require.NoError(t, errors.Join(r.Stream.Write(data, host[:1]), r.Stream.Record(event), r.Stream.Read(host[1:], data)))
	host[0] = 3
	seen := make([]byte, 1)
	require.NoError(t, other.Read(seen, data))
	assert.EqualValues(t, 1, seen[0], "a stream that does not wait for the event misses the write")
	require.NoError(t, errors.Join(other.After(event), other.Read(seen, data)))
	assert.EqualValues(t, 3, seen[0], "a pinned source that is reused too soon is copied as changed")
	assert.EqualValues(t, 0, host[1], "work after the event has not run")
	require.NoError(t, r.Stream.Wait())
	assert.EqualValues(t, 3, host[1])
}

func TestCaptureRefusesCallsThatWait(t *testing.T) {
	r := cudatest.Open(t, 0, bugs)
	data := r.Reserve(4)
	for name, call := range map[string]func() error{
		"an allocation":               func() error { _, err := r.Alloc(1); return err },
		"waiting for a stream":        r.Stream.Wait,
		"a copy with pageable memory": func() error { return r.Stream.Write(data, make([]byte, 4)) },
	} {
		_, err := r.Stream.Capture(func() error {
			assert.ErrorContains(t, call(), "CAPTURE_UNSUPPORTED")
			return nil
		})
		assert.ErrorContains(t, err, "spoiled by "+name)
	}
	assert.NoError(t, r.Wait())
}

func TestAGraphCannotOutliveItsModule(t *testing.T) {
	r := cudatest.Open(t, 0, bugs)
	graph, err := r.Stream.Capture(func() error { return r.Launch("nothing", twoBlocks, cuda.Pointer(0), correct) })
	require.NoError(t, err)
	require.NoError(t, errors.Join(r.Module.Close(), r.Stream.Replay(graph)))
	assert.ErrorContains(t, r.Wait(), "module was unloaded")
}

func TestCounts(t *testing.T) {
	r := cudatest.Open(t, 0, bugs)
	sim.ResetPeak(t)
	want := sim.ReadCounters(t)
	brief, err := r.Alloc(1000)
	require.NoError(t, err)
	data := r.Upload(countTo(128))
	increment := func() error { return r.Launch("increment", twoBlocks, data, correct) }
	graph, err := r.Stream.Capture(func() error { return errors.Join(increment(), increment()) })
	require.NoError(t, err)
	require.NoError(t, errors.Join(increment(), r.Stream.Replay(graph), r.Stream.Replay(graph), brief.Close()))
	assert.Equal(t, []int32{5}, cudatest.Download[int32](r, data, 1))

	want.Allocations += 2
	want.Bytes, want.Peak = 512, 1512
	want.Handles++
	want.Launches++
	want.GraphLaunches += 2
	want.Kernels += 5
	want.BlockingCopies += 2
	want.CopiedBytes += 516
	want.Waits += 3
	assert.Equal(t, want, sim.ReadCounters(t))
}

func TestAnAllocationCanBeMadeToFail(t *testing.T) {
	r := cudatest.Open(t, 0, bugs)
	sim.FailAllocation(t, 3)
	for n := 1; n <= 4; n++ {
		_, err := r.Alloc(1)
		_, full := errors.AsType[*cuda.OutOfMemoryError](err)
		assert.Equal(t, n == 3, full, "allocation %d: %v", n, err)
	}
}

func TestDryModeChecksButNeitherRunsNorTakesRAM(t *testing.T) {
	r := cudatest.Open(t, 0, bugs)
	sim.Dry(t)
	capacity := r.Device().Memory
	// Together these are more than the simulator's address space, which it must go round.
	for range 30 {
		memory, err := r.Alloc(capacity)
		require.NoError(t, err)
		require.NoError(t, errors.Join(r.Stream.Fill(memory.Pointer(), 1, capacity), memory.Close()))
	}
	data := r.Reserve(capacity)
	_, err := r.Alloc(1)
	assert.ErrorAs(t, err, new(*cuda.OutOfMemoryError))
	assert.Error(t, r.Launch("trap", cudatest.Shape(1, 513), data, planted))
	require.NoError(t, errors.Join(r.Stream.Write(data, []byte{7}), r.Launch("trap", twoBlocks, data, planted)))
	assert.Equal(t, []byte{7, 0}, cudatest.Download[byte](r, data, 2))
	var usage syscall.Rusage
	require.NoError(t, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	assert.Less(t, usage.Maxrss, int64(1<<20), "resident KiB")
}
