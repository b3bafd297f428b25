//go:build cuda

package cuda_test

import (
	"cmp"
	"encoding/json"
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

	"github.com/espalier/espalier/cuda"
	"github.com/espalier/espalier/cuda/internal/cudatest"
)

// The probes hold the twins and the GPU to hopperLayouts, and this holds hopperLayouts to CuTe's own code.
func TestWarpgroupOperandsLieAsInCuTe(t *testing.T) {
	toolkit := filepath.Dir(cudatest.Tool(t, "CUDA_HOME", "include/cuda.h", "targets/*/include/cuda.h"))
	program := filepath.Join(t.TempDir(), "layouts")
	command := append(strings.Fields(cmp.Or(strings.TrimSpace(os.Getenv("CXX")), "c++")), "-std=c++17", "-w",
		"-I"+cudatest.Tool(t, "CUTLASS_HOME", "include"), "-I"+toolkit, "-I"+filepath.Join(toolkit, "cccl"),
		"-idirafter", "testdata", "testdata/cute_layouts.cpp", "-o", program)
	output, err := exec.CommandContext(t.Context(), command[0], command[1:]...).CombinedOutput()
	require.NoError(t, err, "%s", output)
	output, err = exec.CommandContext(t.Context(), program).Output()
	require.NoError(t, err)
	var theirs groupLayouts
	members := regexp.MustCompile(`(?m)^[^@]*@`).ReplaceAllString(string(output), "")
	require.NoError(t, json.Unmarshal([]byte("{"+members+"}"), &theirs))
	assert.Equal(t, theirs, hopperLayouts)
}

// The frame gives each operand the name that CUTLASS's statements use, and makes it unknown to the compiler.
const hopperFrame = `
extern "C" __global__ void __launch_bounds__(384, 1) %s(const __grid_constant__ TensorMap map, float (*sums)[64],
    uint64_t desc_a, uint64_t desc_b, const uint32_t *places, uint32_t n, int crd0, int crd1) {
  extern __shared__ __align__(1024) uint64_t words[];
  uint64_t *barrier = words + 1024;
  const uint32_t e = places[threadIdx.x], arrive_count = n, transaction_bytes = n, phase = n, ticks = 0x989680;
  const uint4 a = reinterpret_cast<const uint4 *>(places)[threadIdx.x + 99];
  const uint32_t a00 = a.x, a01 = a.y, a02 = a.z, a03 = a.w;
  const uint64_t cache_hint = %s;
  constexpr int N = 1, scale_D = 1, scaleA = 1, scaleB = 1;
  float d[64], few[4];
  for (int i = 0; i < 64; i++) few[i %% 4] = d[i] = sums[threadIdx.x][i];
  %s
  for (int i = 0; i < 64; i++) sums[threadIdx.x][i] = i < 4 ? d[i] + few[i] : d[i];
}`

func hopperPairs(t *testing.T) [][2]string {
	const barriers, dense = "cutlass/arch/barrier.h", "cute/arch/mma_sm90_gmma.hpp"
	statement := func(header, anchor, instruction string) string {
		const opening = `(asm volatile ?\(\s*(?:"[^"]*"\s*)*?"[^"]*`
		return excerpt(t, header, anchor, opening+regexp.QuoteMeta(instruction)+`[^"]*"(?:"[^"]*"|[^";])*;)`)
	}
	product := func(header, atom, sums, constants string) string {
		theirs := regexp.MustCompile(`\(d0?(\d+)\)`).ReplaceAllString(statement(header, "struct "+atom, "wgmma.mma_async"), "("+sums+"[$1])")
		return fmt.Sprintf("{ constexpr int %s; %s }", constants, theirs)
	}
	registers := func(change string, count int) string {
		return fmt.Sprintf("{ constexpr int RegCount = %d; %s }", count, statement("cutlass/arch/reg_reconfig.h", "", "setmaxnreg."+change))
	}
	pairs := [][2]string{
		{"mbarrier_init(barrier, n);", statement(barriers, "", "mbarrier.init.shared::cta")},
		{"mbarrier_arrive(barrier);", statement(barriers, "", "mbarrier.arrive.shared::cta")},
		{"mbarrier_arrive_and_expect(barrier, n);", statement(barriers, "", "mbarrier.arrive.expect_tx.shared::cta")},
		{"mbarrier_wait(barrier, n);", statement(barriers, "", "LAB_WAIT:")},
		{"fence_proxy_async();", statement(barriers, "", "fence.proxy.async")},
		{"tma_load(words, map, crd1, crd0, barrier);", statement("cute/arch/copy_sm90_tma.hpp", "struct SM90_TMA_LOAD_2D", "2d.shared::cluster")},
		{"shrink_registers<96>();", registers("dec", 96)},
		{"grow_registers<232>();", registers("inc", 232)},
	}
	products := [][2]string{
		{"wgmma_k16<true, true>(d, desc_a, desc_b);", product(dense, "MMA_64x128x16_F32BF16BF16_SS", "d", "tnspA = 0, tnspB = 0")},
		{"wgmma_k16<true, false>(d, desc_a, desc_b);", product(dense, "MMA_64x128x16_F32BF16BF16_SS", "d", "tnspA = 0, tnspB = 1")},
		{"wgmma_k16<false, false>(d, desc_a, desc_b);", product(dense, "MMA_64x128x16_F32BF16BF16_SS", "d", "tnspA = 1, tnspB = 1")},
		{"wgmma_k16<false, true>(few, desc_a, desc_b);", product(dense, "MMA_64x8x16_F32BF16BF16_SS", "few", "tnspA = 1, tnspB = 0")},
	}
	for selector := range 2 {
		products = append(products, [2]string{
			fmt.Sprintf("wgmma_sparse_k32<%d>(d, a, desc_b, e);", selector),
			product("cute/arch/mma_sm90_gmma_sparse.hpp", "GMMA_64x128x32_F32BF16BF16_RS", "d", fmt.Sprint("tnspB = 0, spsel = ", selector)),
		})
	}
	const pins = "pin_sums(d); pin_sums(few);"
	fence, commit, wait := statement(dense, "", "wgmma.fence"), statement(dense, "", "wgmma.commit_group"), statement(dense, "", "wgmma.wait_group")
	for _, p := range products {
		pairs = append(pairs, [2]string{
			"wgmma_fence(d, few);" + p[0] + "wgmma_commit(); wgmma_wait<1>(); wgmma_wait<0>(d, few);",
			pins + fence + p[1] + commit + wait + "{ constexpr int N = 0;" + wait + "}" + pins,
		})
	}
	return pairs
}

func TestHopperWrappersCompileAsCUTLASSDoes(t *testing.T) {
	compiler, pairs := cudatest.RealCompiler(t), hopperPairs(t)
	hint := excerpt(t, "cute/arch/copy_sm90_desc.hpp", "CacheHintSm90", `EVICT_NORMAL = (\w+)`)
	text := `#include "hopper.cuh"
#define smem_addr static_cast<uint32_t>(__cvta_generic_to_shared(barrier))
#define smem_int_mbar smem_addr
#define smem_int_ptr static_cast<uint32_t>(__cvta_generic_to_shared(words))
#define gmem_int_desc reinterpret_cast<uint64_t>(&map)`
	for i, pair := range pairs {
		text += fmt.Sprintf(hopperFrame, fmt.Sprint("ours", i), hint, pair[0]) + fmt.Sprintf(hopperFrame, fmt.Sprint("theirs", i), hint, pair[1])
	}
	compiled, err := compiler.Compile(cuda.Source{Name: "pairs.cu", Text: text + fmt.Sprintf(hopperFrame, "nothing", hint, "")}, "sm_90a")
	require.NoError(t, err)
	seen := []string{machineCode(t, compiled, "nothing")}
	for i, pair := range pairs {
		ours, theirs := machineCode(t, compiled, fmt.Sprint("ours", i)), machineCode(t, compiled, fmt.Sprint("theirs", i))
		assert.True(t, ours == theirs, "the machine code of\n%s\nis not that of\n%s", pair[0], pair[1])
		assert.False(t, slices.Contains(seen, ours), "%s left no trace of its own in the machine code", pair[0])
		seen = append(seen, ours)
	}
}

// The probes are the first thing that a GPU runs, so the real compiler must take them as they are meant.
func TestHopperProbesCompile(t *testing.T) {
	compiled, err := cudatest.RealCompiler(t).Compile(cuda.Source{Name: "probe_hopper.cu", Text: hopperSource}, "sm_90a")
	require.NoError(t, err)
	assert.NotRegexp(t, `warning|\(C75\d\d\)`, compiled.Log)
	assert.Equal(t, 168, compiled.Kernels["relay"].Registers, "with fewer, its warpgroups wait for registers for ever")
	assert.Zero(t, compiled.Kernels["copy_tile"].StackBytes, "the TMA cannot read a map from the stack")
}
