package cuda_test

import (
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/espalier/espalier/cuda"
	"github.com/espalier/espalier/cuda/internal/cudatest"
	"github.com/espalier/espalier/cuda/sim"
)

func sharedArraySource(rows, columns string) cuda.Source {
	return cuda.Source{
		Name: "array.cu",
		Text: `#include "sizes/columns.cuh"
			extern "C" __global__ void array(int *p) {
				__shared__ int values[ROWS * columns];
				values[p[0]] = 1;
				__syncthreads();
				p[1] = values[p[2]];
			}`,
		Headers: fstest.MapFS{"sizes/columns.cuh": {Data: []byte("constexpr int columns = " + columns + ";")}},
		Defines: map[string]string{"ROWS": rows},
	}
}

func TestCacheFollowsTheContent(t *testing.T) {
	compiler := cudatest.RealCompiler(t)
	folder := t.TempDir()
	t.Setenv("ESPALIER_CACHE", folder)
	compile := func(rows, columns, architecture string) *cuda.Binary {
		compiled, err := compiler.Compile(sharedArraySource(rows, columns), architecture)
		require.NoError(t, err)
		return compiled
	}
	first := compile("2", "10", "sm_80")
	assert.Equal(t, 80, first.Kernels["array"].SharedBytes)
	entries, err := filepath.Glob(filepath.Join(folder, "*", "*[^k]")) // not the locks
	require.NoError(t, err)
	require.Len(t, entries, 1)
	stat := func() os.FileInfo {
		info, err := os.Stat(entries[0])
		require.NoError(t, err)
		return info
	}
	before := stat()
	assert.Equal(t, first, compile("2", "10", "sm_80"))
	assert.True(t, os.SameFile(before, stat()), "it compiled again")

	assert.Equal(t, 120, compile("3", "10", "sm_80").Kernels["array"].SharedBytes)
	assert.Equal(t, 88, compile("2", "11", "sm_80").Kernels["array"].SharedBytes)
	assert.NotEqual(t, first.Cubin, compile("2", "10", "sm_75").Cubin)

	require.NoError(t, os.Truncate(entries[0], before.Size()/2))
	assert.Len(t, compile("2", "10", "sm_80").Cubin, len(first.Cubin), "a damaged entry")
	t.Setenv("ESPALIER_CACHE", entries[0])
	assert.Len(t, compile("2", "10", "sm_80").Cubin, len(first.Cubin), "a cache that cannot be made")
	t.Setenv("ESPALIER_CACHE_LIMIT", "plenty")
	_, err = compiler.Compile(sharedArraySource("2", "10"), "sm_80")
	assert.ErrorContains(t, err, "ESPALIER_CACHE_LIMIT")
}

func TestReportsRegistersAndSpills(t *testing.T) {
	compiled, err := cudatest.RealCompiler(t).Compile(cuda.Source{Name: "spill.cu", Text: `
		template <int Count> __device__ void hold(volatile float *p) {
			float held[Count];
			#pragma unroll
			for (int i = 0; i < Count; i++) held[i] = p[i];
			#pragma unroll
			for (int i = 0; i < Count; i++) p[i] = held[Count - 1 - i];
		}
		extern "C" __global__ void roomy(float *p) { hold<100>(p); }
		extern "C" __global__ void __launch_bounds__(1024) cramped(float *p) { hold<100>(p); }`}, "sm_80")
	require.NoError(t, err)
	roomy, cramped := compiled.Kernels["roomy"], compiled.Kernels["cramped"]
	assert.GreaterOrEqual(t, roomy.Registers, 100)
	assert.Zero(t, roomy.SpillBytes)
	assert.Positive(t, cramped.SpillBytes)
	assert.Positive(t, cramped.StackBytes)
	assert.LessOrEqual(t, cramped.Registers, 64)
}

func TestAnErrorHasTheCompilersMessage(t *testing.T) {
	_, err := cudatest.RealCompiler(t).Compile(sharedArraySource("unheard_of", "1"), "sm_80")
	assert.ErrorContains(t, err, `array.cu(3): error: identifier "unheard_of" is undefined`)
}

func TestLoadingAToolkitDoesNotChangeADevicesCompiler(t *testing.T) {
	sim.Require(t)
	toolkit := cudatest.RealCompiler(t)
	devices, err := cuda.Devices()
	require.NoError(t, err)
	compiler, err := devices[0].Compiler()
	require.NoError(t, err)
	assert.NotEqual(t, toolkit.Path, compiler.Path)
}

func TestFindsNVRTCAmongPipPackages(t *testing.T) {
	toolkit := cudatest.RealCompiler(t)
	root := filepath.Join(t.TempDir(), "an [odd] name")
	_, err := cuda.FindCompiler(root)
	var unusable *cuda.UnusableError
	require.ErrorAs(t, err, &unusable)
	assert.Contains(t, unusable.Remedy, "CUDA_HOME")

	folder := filepath.Join(root, "lib/python3.12/site-packages/nvidia/cuda_nvrtc/lib")
	require.NoError(t, os.MkdirAll(folder, 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(folder, "libnvrtc.so.13"), nil, 0o600))
	_, err = cuda.FindCompiler(root)
	assert.ErrorContains(t, err, "libnvrtc.so.13: file too short")

	require.NoError(t, os.Symlink(toolkit.Path, filepath.Join(folder, "libnvrtc.so.12")))
	found, err := cuda.FindCompiler(root)
	require.NoError(t, err)
	assert.Equal(t, toolkit.Version, found.Version)
}
