//go:build cuda

package gpu

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/espalier/espalier/cuda/sim"
	"github.com/espalier/espalier/kernels/kerneltest"
)

// A bug is an edit of a real kernel, and where the suite must notice it.
type bug struct {
	Edit
	mode    mode
	op      string
	variant string // the start of the name of one to force, if the op is a product
}

const (
	blockBarrier = "__syncthreads();"
	warpBarrier  = "__syncwarp();"
)

var bugs = map[string][]bug{
	"barrier": {
		{Edit{"common.cuh", "value = combine(value, shared[warp]);", blockBarrier, ""}, fp32Mode, "crossentropy", ""},
		{Edit{"select.cu", "chunk.walk(", blockBarrier, ""}, fp32Mode, "select", ""},
		{Edit{"select.cu", "select_narrow(", warpBarrier, ""}, fp32Mode, "select", ""},
		{Edit{"lines.cu", "value = shared[", blockBarrier, ""}, fp32Mode, "softmax", ""},
		{Edit{"gather_grad.cu", "", blockBarrier, ""}, fp32Mode, "gather_grad", ""},
		{Edit{"matmul_sampled.cu", "", blockBarrier, ""}, fp32Mode, "matmul_weight_grad", "sampled"},
		{Edit{"attention_stream.cuh", "buffers == 1 || !more", blockBarrier, ""}, fp16Mode, "attention", ""},
	},
	"atomic": {
		{Edit{"select.cu", "", "atomicAdd(own", "[](unsigned *to, unsigned n) { *to += n; }(own"}, fp32Mode, "select", ""},
		{Edit{"select.cu", "", "atomicAdd(&search", "[](uint64_t *to, uint64_t n) { *to += n; }(&search"}, fp32Mode, "select", ""},
		{Edit{"mask.cu", "", "atomicAdd(", "[](uint64_t *to, uint64_t n) { *to += n; }("}, fp32Mode, "count_mask", ""},
		{Edit{"form_rows.cu", "", "atomicAdd(", "[](int *to, int n) { return (*to += n) - n; }("}, fp32Mode, "matmul", "rows"},
	},
	"bound": {
		{Edit{"common.cuh", "void store_ragged(", "col + i < m.cols", "col + i <= m.cols"}, fp32Mode, "gather", ""},
		{Edit{"sweep.cuh", "", "at.row < parameter.rows", "at.row <= parameter.rows"}, fp32Mode, "apply_mask", ""},
		{Edit{"argmax.cu", "", "row >= live.rows()", "row > live.rows()"}, fp32Mode, "argmax", ""},
		{Edit{"select.cu", "", "place++ < remaining", "place++ <= remaining"}, fp32Mode, "select", ""},
		{Edit{"common.cuh", "struct Cursor", "col >= col_wrap", "col > col_wrap"}, fp32Mode, "gather", ""},
	},
	"wait": {
		{Edit{"matmul_pipeline.cuh", "step == steps - 1", "cp_async_wait<STAGES - 2>", "cp_async_wait<STAGES - 1>"}, bf16Mode, "matmul", "mma_64"},
		{Edit{"matmul_pipeline.cuh", "", "cp_async_wait<0>();", ""}, bf16Mode, "matmul", "mma_64"},
		{Edit{"matmul_hopper.cu", "", "wgmma_wait<1>();", ""}, bf16Mode, "matmul", "hopper_128"},
		{Edit{"matmul_hopper.cu", "void multiply(", "mbarrier_wait(", "(void)("}, bf16Mode, "matmul", "hopper_128"},
	},
}

// firstFailure runs the op's cases as the conformance tests do, and returns what the first that fails has to say.
func (b bug) firstFailure(t *testing.T) error {
	var forced *schedule
	if b.variant != "" {
		schedules := b.mode.schedules()
		forced = &schedules[slices.IndexFunc(schedules, func(s schedule) bool { return strings.HasPrefix(s.String(), b.variant) })]
	}
	dev := b.mode.openForSuite(t, forced)
	defer func() { _ = dev.Close() }() // It repeats the fault, and the next device starts without it.
	for _, c := range kerneltest.Cases(dev, b.op) {
		if err := c.Check(confine(t, &recorder{dev, map[kernelKey]launch{}})); err != nil && !errors.Is(err, errOtherForm) {
			return err
		}
	}
	return nil
}

func TestTheSuiteCatchesPlantedBugs(t *testing.T) {
	sim.Require(t)
	for kind, table := range bugs {
		for i, b := range table {
			t.Run(fmt.Sprintf("%s_%d_in_%s", kind, i, b.File), func(t *testing.T) {
				Plant(t, b.Edit)
				err := b.firstFailure(t)
				require.Error(t, err, "no case of %s notices %q in place of %q", b.op, b.New, b.Old)
				assert.Regexp(t, `^\w+, case .*, round \d+ `, err)
				assert.NotContains(t, err.Error(), "compiling")
			})
		}
	}
}
