//go:build cuda

package cuda_test

import (
	"debug/elf"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/espalier/espalier/cuda"
	"github.com/espalier/espalier/cuda/internal/cudatest"
	"github.com/espalier/espalier/cuda/sim"
)

func driverStub(t *testing.T) string {
	return cudatest.Tool(t, "CUDA_HOME", "lib*/stubs/libcuda.so", "targets/*/lib/stubs/libcuda.so")
}

func ownPath(t *testing.T) string {
	path, err := os.Executable()
	require.NoError(t, err)
	return path
}

func driverSymbols(t *testing.T, path string, defined bool) (names []string) {
	file, err := elf.Open(path)
	require.NoError(t, err)
	defer func() { require.NoError(t, file.Close()) }()
	symbols, err := file.DynamicSymbols()
	require.NoError(t, err)
	pattern := regexp.MustCompile(`^cu[A-Z]`)
	for _, symbol := range symbols {
		if pattern.MatchString(symbol.Name) && (symbol.Section != elf.SHN_UNDEF) == defined {
			names = append(names, symbol.Name)
		}
	}
	return names
}

// The linker is told to ignore undefined symbols, so it would let a misspelt one through.
func TestTheDriverHasEverySymbolThatWeLeaveOpen(t *testing.T) {
	needed := driverSymbols(t, ownPath(t), false)
	require.Contains(t, needed, "cuLaunchKernel")
	assert.Subset(t, driverSymbols(t, driverStub(t), true), needed)
}

// A child that is given this variable reports its devices and ends, before TestMain can find it a driver.
const reportVariable = "ESPALIER_TEST_REPORT_DEVICES"

func init() {
	if os.Getenv(reportVariable) != "" {
		fmt.Println(cuda.Devices())
		os.Exit(0)
	}
}

func devicesOfChild(t *testing.T, environment ...string) string {
	child := exec.CommandContext(t.Context(), ownPath(t))
	child.Env = append(environment, reportVariable+"=1")
	output, err := child.CombinedOutput()
	require.NoError(t, err, "%s", output)
	return string(output)
}

func TestStartsWithoutADriver(t *testing.T) {
	file, err := elf.Open(ownPath(t))
	require.NoError(t, err)
	libraries, err := file.ImportedLibraries()
	require.NoError(t, err)
	require.NoError(t, file.Close())
	assert.NotContains(t, libraries, "libcuda.so.1")

	// An empty file stops the loader's search, and so hides any driver that the machine has.
	folder := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(folder, "libcuda.so.1"), nil, 0o600))
	assert.Contains(t, devicesOfChild(t, "LD_LIBRARY_PATH="+folder), "its driver cannot be loaded")
}

func TestNamesTheStubForWhatItIs(t *testing.T) {
	folder := t.TempDir()
	require.NoError(t, os.Symlink(driverStub(t), filepath.Join(folder, "libcuda.so.1")))
	assert.Contains(t, devicesOfChild(t, "LD_LIBRARY_PATH="+folder), "the toolkit's stub")
}

func TestRequiringAGPURefusesTheSimulator(t *testing.T) {
	sim.Require(t)
	log := filepath.Join(t.TempDir(), "log")
	run := func(required string) ([]byte, error) {
		child := exec.CommandContext(t.Context(), ownPath(t), "-test.run=^$", "-test.testlogfile="+log)
		child.Env = append(os.Environ(), "ESPALIER_REQUIRE_GPU="+required)
		return child.CombinedOutput()
	}
	output, err := run("")
	require.NoError(t, err, "%s", output)
	inputs, err := os.ReadFile(log)
	require.NoError(t, err)
	assert.Contains(t, string(inputs), "getenv ESPALIER_REQUIRE_GPU\n", "go test would reuse this pass")

	output, err = run("1")
	assert.Error(t, err)
	assert.Contains(t, string(output), "this is the simulator")
}

func TestReportsWhatTheDriverFinds(t *testing.T) {
	sim.Require(t)
	environment, err := sim.Env(sim.Options{Chips: []int{61, 120}, Memory: 12345})
	require.NoError(t, err)
	assert.Regexp(t, `0 Simulated GTX 1050 Ti 61 13.0 12345 .*1 Simulated RTX 5090 120 .*<nil>`, devicesOfChild(t, environment...))
	assert.Contains(t, devicesOfChild(t, append(environment, "ESPALIER_SIM_CHIPS=")...), "the driver sees no device")
	assert.Contains(t, devicesOfChild(t, append(environment, "ESPALIER_SIM_CHIPS=7")...), "does not start: ESPALIER_SIM_CHIPS names sm_7")
}
