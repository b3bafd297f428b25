//go:build cuda

package transformer_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/espalier/espalier/cuda/sim"
	"github.com/espalier/espalier/internal/element"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/kernels/device"
	"github.com/espalier/espalier/nn"
	"github.com/espalier/espalier/nn/transformer"
)

// A recorder notes the tensors of the ops that it compiles, by name.
type recorder struct {
	kernels.Device
	tensors map[string][]kernels.Tensor
}

func (r recorder) Compile(ops []kernels.Op, scratch kernels.Tensor) (kernels.Program, error) {
	for _, op := range ops {
		for _, operand := range kernels.Operands(op) {
			r.tensors[operand.Name] = append(r.tensors[operand.Name], *operand.Tensor)
		}
	}
	return r.Device.Compile(ops, scratch)
}

// With -v this prints a step's kernels and bytes. A tensor counts once for each op that reads or writes it,
// so what a kernel reads twice, keeps in scratch or finds in the L2 cache makes no difference.
func TestTheCostOfABaseStep(t *testing.T) {
	const tokens, length = 8192, 32
	sim.Dry(t)
	gpu, err := device.Open("cuda:0")
	require.NoError(t, err)
	defer func() { assert.NoError(t, gpu.Close()) }()
	dev, profiler := recorder{gpu, map[string][]kernels.Tensor{}}, gpu.(kernels.Profiler)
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
	profiler.StartProfile()
	count := step().Kernels - after.Kernels
	assert.Equal(t, after.Kernels-before.Kernels, count, "a profile runs the graph's kernels")
	var all kernels.ProfileLine
	for _, line := range profiler.StopProfile() {
		t.Logf("%-20s %-28s %3d calls %8.1f MB", line.Op, line.Kernel, line.Calls, line.Bytes/1e6)
		all.Calls, all.Flops, all.Bytes = all.Calls+line.Calls, all.Flops+line.Flops, all.Bytes+line.Bytes
	}
	t.Logf("%d tokens on sm_90: %d ops in %d kernels, %.2f TFLOP, %.2f GB moved, %d bytes copied in",
		tokens, all.Calls, count, all.Flops/1e12, all.Bytes/1e9, after.CopiedBytes-before.CopiedBytes)
	const matrixWeights = 6*(4+8+2*2*4)*512*512 + 32768*512
	assert.InEpsilon(t, 6*matrixWeights*tokens, all.Flops, 0.02, "three products of each weight, and a little attention")
}
