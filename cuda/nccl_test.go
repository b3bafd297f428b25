//go:build cuda

package cuda_test

import (
	"debug/elf"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/espalier/espalier/cuda/internal/cudatest"
	"github.com/espalier/espalier/internal/nccl"
)

const ncclSources = "../internal/nccl"

func realNCCL(t *testing.T) string { return cudatest.Tool(t, "NCCL_HOME", "lib*/libnccl.so.2") }

// withRealHeader is the compiler's options that put NVIDIA's nccl.h before our declarations. It asks for the
// CUDA runtime's headers, of which it needs one type.
func withRealHeader(t *testing.T) []string {
	header, folder := cudatest.Tool(t, "NCCL_HOME", "include/nccl.h"), t.TempDir()
	toolkit := filepath.Dir(cudatest.Tool(t, "CUDA_HOME", "include/cuda.h", "targets/*/include/cuda.h"))
	runtime := "#include <cuda.h>\ntypedef CUstream cudaStream_t;\n"
	require.NoError(t, os.WriteFile(filepath.Join(folder, "cuda_runtime.h"), []byte(runtime), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(folder, "cuda_fp16.h"), nil, 0o600))
	return []string{"-D_GNU_SOURCE=", "-I" + folder, "-isystem", toolkit, "-include", header}
}

// compileC returns the compiler's complaints.
func compileC(t *testing.T, source string, options ...string) (string, error) {
	shell := []string{"-c", `${CC:-cc} "$@"`, "sh", "-Wall", "-Wextra", "-Werror", "-I" + ncclSources}
	command := exec.CommandContext(t.Context(), "sh", slices.Concat(shell, options, []string{"-x", "c", "-"})...)
	command.Stdin = strings.NewReader(source)
	output, err := command.CombinedOutput()
	return string(output), err
}

func declared(t *testing.T, pattern string) (names []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllSubmatch(nccl.Header, -1) {
		names = append(names, string(match[1]))
	}
	require.NotEmpty(t, names, pattern)
	return names
}

func TestOurCallsCompileAgainstNVIDIAsNCCLHeader(t *testing.T) {
	options := append(withRealHeader(t), "-fsyntax-only")
	output, err := compileC(t, `#include "calls.c"`, options...)
	require.NoError(t, err, output)

	output, err = compileC(t, strings.Replace(string(nccl.Header), "size_t count", "int count", 1), options...)
	require.Error(t, err)
	assert.Contains(t, output, "conflicting types", "a wrong prototype must not pass")
}

func TestOurNCCLTypesHaveNVIDIAsNumbers(t *testing.T) {
	figures := declared(t, `\b(nccl\w+) = \d`)
	for _, name := range declared(t, `[} *](nccl\w+|cudaStream_t);`) {
		if name != "ncclConfig_t" { // Ours is the start of theirs.
			figures = append(figures, "sizeof("+name+")", "_Alignof("+name+")")
		}
	}
	for _, field := range declared(t, `(?m)^  [a-z_ ]+ (\w+);$`) {
		figures = append(figures, "offsetof(ncclConfig_t, "+field+")", "sizeof(config."+field+")")
	}
	require.Subset(t, figures, []string{"ncclFloat32", "sizeof(ncclUniqueId)", "sizeof(config.blocking)"})
	source := "#include <stdio.h>\n#include \"api.h\"\nint main(void) {\nncclConfig_t config = CONFIG;\n"
	for _, figure := range append(figures, "config.magic") {
		source += fmt.Sprintf("printf(\"%s %%ld\\n\", (long)%[1]s);\n", figure)
	}
	printed := func(options ...string) string {
		program := filepath.Join(t.TempDir(), "figures")
		complaints, err := compileC(t, source+"}\n", append(options, "-o", program)...)
		require.NoError(t, err, complaints)
		output, err := exec.CommandContext(t.Context(), program).Output()
		require.NoError(t, err)
		return string(output)
	}
	theirs := printed(append(withRealHeader(t), "-DCONFIG=NCCL_CONFIG_INITIALIZER")...)
	assert.Equal(t, theirs, printed("-DCONFIG={.magic = ESPALIER_NCCL_MAGIC}"))
}

func TestNVIDIAsNCCLHasEveryFunctionThatWeDeclare(t *testing.T) {
	file, err := elf.Open(realNCCL(t))
	require.NoError(t, err)
	defer func() { require.NoError(t, file.Close()) }()
	symbols, err := file.DynamicSymbols()
	require.NoError(t, err)
	for _, name := range declared(t, `(nccl\w+)\(`) {
		assert.True(t, slices.ContainsFunc(symbols, func(s elf.Symbol) bool { return s.Name == name && s.Section != elf.SHN_UNDEF }), name)
	}
}

// A child that is given this variable reports its NCCL and ends, before TestMain can put it on the simulator.
const reportNCCLVariable = "ESPALIER_TEST_REPORT_NCCL"

func init() {
	if os.Getenv(reportNCCLVariable) != "" {
		fmt.Println(nccl.Find())
		os.Exit(0)
	}
}

func TestLoadsNVIDIAsNCCLFromNCCLHome(t *testing.T) {
	library, hiding := realNCCL(t), t.TempDir()
	header, err := os.ReadFile(cudatest.Tool(t, "NCCL_HOME", "include/nccl.h"))
	require.NoError(t, err)
	version := regexp.MustCompile(`NCCL_MAJOR (\d+)\s+#define NCCL_MINOR (\d+)\s+#define NCCL_PATCH (\d+)`).FindSubmatch(header)
	require.NotNil(t, version)

	// An empty file stops the loader's search, and so hides any NCCL that the machine has.
	require.NoError(t, os.WriteFile(filepath.Join(hiding, "libnccl.so.2"), nil, 0o600))
	child := exec.CommandContext(t.Context(), ownPath(t))
	child.Env = []string{reportNCCLVariable + "=1", "LD_LIBRARY_PATH=" + hiding, "NCCL_HOME=" + os.Getenv("NCCL_HOME")}
	output, err := child.CombinedOutput()
	require.NoError(t, err, "%s", output)
	assert.Contains(t, string(output), fmt.Sprintf("%s %s.%s.%s", library, version[1], version[2], version[3]))
}
