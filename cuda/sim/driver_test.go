//go:build cuda

package sim_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/espalier/espalier/cuda/internal/cudatest"
	"github.com/espalier/espalier/cuda/sim"
)

func toolkitHeader(t *testing.T) string {
	return cudatest.Tool(t, "CUDA_HOME", "include/cuda.h", "targets/*/include/cuda.h")
}

// buildWithCXX compiles a program with the compiler that the simulator uses, and returns the command to run it.
func buildWithCXX(t *testing.T, arguments ...string) *exec.Cmd {
	program := filepath.Join(t.TempDir(), "program")
	shell := append([]string{"-c", `${CXX:-c++} "$@"`, "sh", "-Wall", "-Wextra", "-Werror", "-o", program}, arguments...)
	output, err := exec.CommandContext(t.Context(), "sh", shell...).CombinedOutput()
	require.NoError(t, err, "%s", output)
	return exec.CommandContext(t.Context(), program)
}

func TestRefusesMisuseOfTheDriver(t *testing.T) {
	include := filepath.Dir(toolkitHeader(t))
	countersFile := filepath.Join(t.TempDir(), "counters")
	environment, err := sim.Env(sim.Options{Memory: 1000, FailAllocation: 1, CountersFile: countersFile})
	require.NoError(t, err)
	driver := filepath.Join(filepath.SplitList(os.Getenv("LD_LIBRARY_PATH"))[0], "libcuda.so.1")
	child := buildWithCXX(t, "-I../include", "-I"+include, "-x", "c", "testdata/misuse.c", "-x", "none", driver, "-pthread")
	child.Env = environment
	output, err := child.CombinedOutput()
	require.NoError(t, err, "%s", output)

	counters, err := sim.ReadCountersFile(countersFile)
	require.NoError(t, err)
	assert.Equal(t, sim.Counters{Allocations: 1, Peak: 1000, Handles: 1, BlockingCopies: 5, CopiedBytes: 5, Waits: 3}, counters)
}

func TestResultsHaveTheToolkitsNumbers(t *testing.T) {
	theirs, err := os.ReadFile(toolkitHeader(t))
	require.NoError(t, err)
	ours, err := os.ReadFile("native/driver/result.h")
	require.NoError(t, err)
	results := regexp.MustCompile(`X\((\w+), (\d+)\)`).FindAllSubmatch(ours, -1)
	require.NotEmpty(t, results)
	for _, result := range results {
		pattern := "CUDA_ERROR_" + string(result[1]) + " += " + string(result[2]) + ","
		assert.True(t, regexp.MustCompile(pattern).Match(theirs), pattern)
	}
}

func TestBothKindsOfFiberTakeTurns(t *testing.T) {
	for _, define := range []string{"-USIM_PORTABLE_FIBERS", "-DSIM_PORTABLE_FIBERS"} {
		output, err := buildWithCXX(t, "-std=c++17", "-O2", define, "testdata/fibers.cpp").CombinedOutput()
		require.NoError(t, err, "%s", output)
		assert.Equal(t, "host 0, fiber 0.5, host 1, fiber 1.5, host 2, fiber 2.5, ", string(output), define)
	}
}
