package cpu

import (
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/kernels"
)

func TestUnknownFamilyIsRefused(t *testing.T) {
	t.Setenv(familyVariable, "mmx")
	_, err := Open(Options{})
	require.True(t, fault.IsInput(err))
	require.ErrorContains(t, err, `ESPALIER_CPU_KERNELS is "mmx"`)
	require.ErrorContains(t, err, "portable")
}

func TestAutoPrecisionNeedsTheInstruction(t *testing.T) {
	eachFamily(t, func(t *testing.T, _ kernels.Precision) {
		info := open(t, Options{}).Info()
		require.Equal(t, os.Getenv(familyVariable), info.Kernels)
		require.Equal(t, info.Kernels == "avx512bf16", info.Precision == kernels.BF16)
	})
}

// Most machines cannot run the bf16 kernels, but any can see what they were compiled to.
func TestBF16KernelsHoldTheInstructions(t *testing.T) {
	if runtime.GOARCH != "amd64" {
		t.Skip("the bf16 kernels are for amd64")
	}
	if _, err := exec.LookPath("objdump"); err != nil {
		require.Empty(t, os.Getenv("ESPALIER_REQUIRE_TOOLS"), "objdump is missing")
		t.Skip("NOT TESTED: objdump is missing")
	}
	self, err := os.Executable()
	require.NoError(t, err)
	// go test strips its binaries, so this reads all of the code rather than named functions.
	code, err := exec.Command("objdump", "--disassemble", "--no-show-raw-insn", self).Output()
	require.NoError(t, err)
	const denseTile, sampledStep = 24, 16
	require.GreaterOrEqual(t, strings.Count(string(code), "vdpbf16ps"), denseTile+sampledStep)
	require.Positive(t, strings.Count(string(code), "vcvtne2ps2bf16"))
}
