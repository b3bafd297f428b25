package nn_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorgonia.org/tensor"

	"github.com/espalier/espalier/internal/testbed"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/nn"
)

// startLabels records a model in which each layer's input also has another use, so that gradients arrive
// both first and later. A strict one recomputes, and has NaN in all dead memory.
func startLabels(t *testing.T, dev kernels.Device, capacity nn.Capacity, strict bool) (*nn.Session, *nn.Graph, *nn.Loss) {
	var set nn.Parameters
	embed, hidden := nn.NewEmbedding(&set, "embed", classes, 3), nn.NewLinear(&set, "hidden", 5, 5)
	odd, even := nn.NewConvolution(&set, "odd", 3, 5, 3), nn.NewConvolution(&set, "even", 3, 5, 4)
	first, second := nn.NewLabelAttention(&set, "first", 5, classes), nn.NewLabelAttention(&set, "second", 5, classes)
	s := nn.NewSession(dev, &set, nn.Options{Optimizer: nn.SGD{}, Debug: strict})
	g := s.Graph(nn.GraphOptions{Capacity: capacity, Training: true, Recompute: strict})
	x := embed.Apply(g.Tokens("words"))
	logits := g.Layer("body", func() nn.Value {
		h := hidden.ApplyReLU(nn.Offset(nn.Add(odd.Apply(x), even.Apply(x)), 0.5))
		return nn.Add(first.Apply(h), second.Apply(h))
	})
	loss := nn.NewLoss(nn.Mean(nn.BinaryCrossEntropy(logits, g.Tokens("tags").MultiHot(classes)), nn.Columns))
	g.Backward(loss)
	testbed.Start(t, s)
	testbed.MaskRandomly(t, s, 0.2)
	return s, g, loss
}

func TestLabelAttentionMatchesFiniteDifferences(t *testing.T) {
	batch := tagged(3, 1, 5)
	s, g, loss := startLabels(t, testbed.Open(t, "cpu", kernels.FP32), nn.Capacity{}.Cover(batch), false)
	testbed.RequireTrueGradients(t, s, g, loss, batch)
}

// The reference takes the batch whole. The others split it, and their long example crosses a chunk's end.
func TestLabelAttentionAgreesOnEveryDevice(t *testing.T) {
	compare := func(t *testing.T, dev kernels.Device, relative float64) {
		batch := tagged(3, dev.Info().ChunkRows+5, 1, 4)
		results := func(dev kernels.Device, examples int) map[string][]float32 {
			capacity := nn.Capacity{}.Cover(batch)
			capacity.Examples = examples
			s, g, loss := startLabels(t, dev, capacity, examples < len(batch))
			require.NoError(t, g.Run(batch))
			total, err := loss.Take().Wait()
			require.NoError(t, err)
			all := testbed.Collect(t, s, s.Gradient)
			all["loss"] = []float32{float32(total.Mean())}
			return all
		}
		testbed.RequireNear(t, results(testbed.Open(t, "reference", kernels.FP32), 4), results(dev, 3), relative, relative/1000)
	}
	testbed.OnEach(t, kernels.FP32, func(t *testing.T, dev kernels.Device) { compare(t, dev, 1e-4) })
	for _, name := range testbed.BF16Devices() {
		t.Run(name+" in bf16", func(t *testing.T) { compare(t, testbed.Open(t, name, kernels.BF16), 0.05) })
	}
}

func TestTheLayersForLabelsComputeWhatTheySay(t *testing.T) {
	example := func(x, logits []float32, labels ...int32) nn.Example {
		return nn.Example{
			Values: map[string]tensor.Tensor{"x": matrix(len(x), 1, x), "logits": matrix(1, 3, logits)},
			Tokens: map[string][]int32{"labels": labels, "shown": {1}},
		}
	}
	batch := []nn.Example{example([]float32{1, 2, 3}, []float32{200, -200, 0}, 2, 1, 2), example([]float32{4, 5}, []float32{-200, 200, 0}, -1)}
	var set nn.Parameters
	convolution, attention := nn.NewConvolution(&set, "convolution", 1, 1, 4), nn.NewLabelAttention(&set, "attention", 1, 2)
	s := nn.NewSession(testbed.Open(t, "cpu", kernels.FP32), &set, nn.Options{})
	g := graphFor(s, batch)
	x, targets := g.Values("x", 1), g.Tokens("labels").MultiHot(3)
	want := map[nn.Output][]float32{
		convolution.Apply(x).Output():                                  {3210, 321, 32, 540, 54},
		attention.Apply(x).Output():                                    {2, 170.0 / 7, 4.5, 140.0 / 3},
		attention.Weights(x, g.Tokens("shown")).Output():               {1.0 / 7, 2.0 / 7, 4.0 / 7, 1.0 / 3, 2.0 / 3},
		targets.Output():                                               {0, 1, 1, 0, 0, 0},
		nn.BinaryCrossEntropy(g.Values("logits", 3), targets).Output(): {200, 200, math.Ln2, 0, 200, math.Ln2},
	}
	testbed.Start(t, s)
	require.NoError(t, s.SetWeights(convolution.Weight, matrix(1, 4, []float32{1, 10, 100, 1000})))
	require.NoError(t, s.SetWeights(attention.Queries, matrix(2, 1, []float32{0, math.Ln2})))
	require.NoError(t, s.SetWeights(attention.Output.Weight, matrix(2, 1, []float32{1, 10})))
	require.NoError(t, g.Run(batch))
	for output, values := range want {
		got, err := output.Read()
		require.NoError(t, err)
		require.Len(t, got.Float32s(), len(values))
		assert.InDeltaSlice(t, values, got.Float32s(), 1e-4)
	}

	batch[1].Tokens["labels"][0] = 3
	assert.ErrorContains(t, g.Run(batch), `"labels" has entries from 3 to 3, but they must be from -1 to 2`)
}
