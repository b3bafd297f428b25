//go:build cuda

package gpu

import (
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/espalier/espalier/cuda/sim"
	"github.com/espalier/espalier/internal/element"
	"github.com/espalier/espalier/internal/kernelbench"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/kernels/internal/cublas"
	"github.com/espalier/espalier/nn"
	"github.com/espalier/espalier/nn/transformer"
)

// A yardstick that did other work would make every ratio to it wrong.
func TestCuBLASIsAskedForTheSameProducts(t *testing.T) {
	dev := open(t, 0, kernels.FP32)
	if sim.Active() {
		path := filepath.Join(t.TempDir(), "libcublas.so")
		output, err := exec.Command("cc", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", "testdata/cublas.c", "-o", path).CombinedOutput()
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
		Op: "matmul", Kernel: plainVariant.String(), Calls: 2, Time: lines[0].Time,
		Flops: 2 * 2 * 7 * 12 * 20, Bytes: 2 * 4 * (1 + 7*12 + 12*20 + 7*20),
	}, lines[0])
}

// A recorder notes the tensors of the ops that it compiles, by name.
type recorder struct {
	*device
	tensors map[string][]kernels.Tensor
}

func (r recorder) Compile(ops []kernels.Op, scratch kernels.Tensor) (kernels.Program, error) {
	for _, op := range ops {
		for _, operand := range kernels.Operands(op) {
			r.tensors[operand.Name] = append(r.tensors[operand.Name], *operand.Tensor)
		}
	}
	return r.device.Compile(ops, scratch)
}

// With -v this prints a step's kernels and bytes. A tensor counts once for each op that reads or writes it,
// so what a kernel reads twice, keeps in scratch or finds in the L2 cache makes no difference.
func TestTheCostOfABaseStep(t *testing.T) {
	const tokens, length = 8192, 32
	sim.Dry(t)
	dev := recorder{open(t, simulatedHopper, kernels.BF16), map[string][]kernels.Tensor{}}
	model := transformer.New(transformer.Base(32768))
	batch, sentence := make([]nn.Example, tokens/length), make([]int32, length)
	for i := range batch {
		batch[i] = nn.Example{ID: int64(i), Tokens: map[string][]int32{"source": sentence, "target": sentence}}
	}
	session := nn.NewSession(dev, model.Parameters(), nn.Options{Optimizer: nn.AdamW{}, Clip: 1})
	defer func() { assert.NoError(t, session.Close()) }()
	graph := session.Graph(nn.GraphOptions{Name: "training", Capacity: nn.Capacity{}.Cover(batch), Training: true})
	graph.Backward(model.Loss(graph))
	require.NoError(t, session.Start())
	step := func() sim.Counters {
		_, err := graph.Step(batch, 1e-4)
		require.NoError(t, err)
		return sim.ReadCounters(t)
	}
	before, after := step(), step()
	assert.EqualValues(t, 1, after.GraphLaunches-before.GraphLaunches)
	assert.Equal(t, before.Launches, after.Launches, "launches outside the graph")
	assert.Equal(t, before.BlockingCopies, after.BlockingCopies)

	// A dry run does not copy so large a batch in, and the profile reads these parts of it.
	for name, value := range map[string]int32{"Live": tokens, "Queries.Length": length, "Keys.Length": length} {
		for _, tensor := range dev.tensors[name] {
			require.NoError(t, tensor.Buffer.Write(tensor.Offset, element.Bytes(slices.Repeat([]int32{value}, tensor.Cols))))
		}
	}
	dev.StartProfile()
	count := step().Kernels - after.Kernels
	assert.Equal(t, after.Kernels-before.Kernels, count, "a profile runs the graph's kernels")
	var all kernels.ProfileLine
	for _, line := range dev.StopProfile() {
		t.Logf("%-20s %-28s %3d calls %8.1f MB", line.Op, line.Kernel, line.Calls, line.Bytes/1e6)
		all.Calls, all.Flops, all.Bytes = all.Calls+line.Calls, all.Flops+line.Flops, all.Bytes+line.Bytes
	}
	t.Logf("%d tokens on sm_90: %d ops in %d kernels, %.2f TFLOP, %.2f GB moved, %d bytes copied in",
		tokens, all.Calls, count, all.Flops/1e12, all.Bytes/1e9, after.CopiedBytes-before.CopiedBytes)
	const matrixWeights = 6*(4+8+2*2*4)*512*512 + 32768*512
	assert.InEpsilon(t, 6*matrixWeights*tokens, all.Flops, 0.02, "three products of each weight, and a little attention")
}
