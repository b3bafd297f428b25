//go:build cuda

package gpu

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/espalier/espalier/cuda/sim"
	"github.com/espalier/espalier/internal/element"
	"github.com/espalier/espalier/internal/kernelbench"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/kernels/internal/cublas"
)

// A yardstick that did other work would make every ratio to it wrong.
func TestCuBLASIsAskedForTheSameProducts(t *testing.T) {
	dev := open(t, 0, kernels.FP32)
	if sim.Active() {
		path := filepath.Join(t.TempDir(), "libcublas.so")
		driver := filepath.Join(filepath.SplitList(os.Getenv("LD_LIBRARY_PATH"))[0], "libcuda.so.1")
		output, err := exec.Command("cc", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", "testdata/cublas.c", driver, "-o", path).CombinedOutput()
		require.NoError(t, err, "%s", output)
		dev.cublas = cublas.Open(path)
		require.NotNil(t, dev.cublas)
	} else if _, err := dev.FindCuBLAS(); err != nil {
		t.Skipf("NOT TESTED: %v", err)
	}
	for _, c := range kernelbench.Products("small", 5, 12, 20, kernelbench.Mask{}) {
		var results [2][]float32
		for side := range results {
			rig := kernelbench.NewRig(dev)
			work, tensors := c.Build(rig), map[string]kernels.Tensor{}
			for _, operand := range kernels.Operands(work.Op) {
				tensors[operand.Name] = *operand.Tensor
			}
			program, err := rig.Compile(work)
			require.NoError(t, err)
			if side == 0 {
				require.NoError(t, program.Run())
			} else {
				multiply, handle, err := dev.inCuBLAS(work.Op, tensors["W.Values"])
				require.NoError(t, err)
				require.NoError(t, multiply())
				require.NoError(t, handle.Close())
			}
			out := tensors[map[string]string{"matmul": "Y", "matmul_input_grad": "DX", "matmul_weight_grad": "DW"}[c.Op]]
			results[side] = make([]float32, out.Rows*out.Cols)
			require.NoError(t, out.Buffer.Read(0, element.Bytes(results[side])))
			require.NoError(t, rig.Close())
		}
		assert.InDeltaSlice(t, results[0], results[1], 1e-4, c.Op)
	}
}

func TestAProfileCountsTheLiveRowsAndChangesNoResult(t *testing.T) {
	dev := open(t, 0, kernels.FP32)
	rig := kernelbench.NewRig(dev)
	defer func() { assert.NoError(t, rig.Close()) }()
	work := kernelbench.Products("small", 50, 12, 20, kernelbench.Mask{})[0].Build(rig)
	op := work.Op.(*kernels.Matmul)
	op.Live = kernels.Live{Count: place(t, dev, kernels.Int32, 1, 1), Skip: 3}
	require.NoError(t, op.Live.Count.Buffer.Write(0, element.Bytes([]int32{10})))
	program, err := rig.Compile(work)
	require.NoError(t, err)
	run := func() []byte {
		y := make([]byte, op.Y.RowRange(0, 7).Bytes())
		require.NoError(t, op.Y.Buffer.Write(0, y))
		require.NoError(t, program.Run())
		require.NoError(t, op.Y.Buffer.Read(0, y))
		return y
	}
	want := run()
	dev.StartProfile()
	assert.Equal(t, want, run())
	run()
	lines := dev.StopProfile()
	require.Len(t, lines, 1)
	assert.Equal(t, kernels.ProfileLine{
		Op: "matmul", Kernel: "skinny_16x16x128_1", Calls: 2, Time: lines[0].Time,
		Flops: 2 * 2 * 7 * 12 * 20, Bytes: 2 * 4 * (1 + 7*12 + 12*20 + 7*20),
	}, lines[0])
}

func TestAProfileCountsAMatrixInKeptStorageByItsShape(t *testing.T) {
	const rows, out, in, kept = 5, 20, 64, 100
	const storedBytes = 4*kept + out*in/8 + 4*out*2 // values, mask and starts
	floats := func(rows, cols int) kernels.Tensor { return kernels.NewTensor(kernels.Float32, rows, cols) }
	w := kernels.Weights{Values: floats(1, kept), Mask: kernels.NewTensor(kernels.Bit, out, in), Starts: kernels.StartsOf(out, in)}

	flops, bytes := new(device).workOf(&kernels.Matmul{X: floats(rows, in), W: w, Y: floats(rows, out)}, &inputReader{})
	assert.EqualValues(t, 2*rows*out*in, flops)
	assert.EqualValues(t, storedBytes+4*rows*(in+out), bytes)

	_, bytes = new(device).workOf(&kernels.Gather{
		Table: w.Values, Mask: w.Mask, Starts: w.Starts, Index: kernels.NewTensor(kernels.Int32, 1, rows), Out: floats(rows, in),
	}, &inputReader{})
	assert.EqualValues(t, storedBytes*rows/out+4*rows*(1+in), bytes)
}
