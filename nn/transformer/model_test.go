package transformer_test

import (
	"fmt"
	"log"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/espalier/espalier/internal/testbed"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/nn"
	"github.com/espalier/espalier/nn/transformer"
)

func Example() {
	config, err := transformer.Preset("base")
	if err != nil {
		log.Fatal(err)
	}
	var weights int64
	for _, p := range transformer.New(config).Parameters().All() {
		if p.IsMatrix() {
			weights += p.Size()
		}
	}
	fmt.Println(weights, "weights can be pruned")
	// Output: 60817408 weights can be pruned
}

func start(t *testing.T, dev kernels.Device, config transformer.Config, options nn.GraphOptions) (*nn.Session, *nn.Graph, *nn.Loss) {
	model := transformer.New(config)
	s := nn.NewSession(dev, model.Parameters(), nn.Options{Optimizer: nn.SGD{}, Seed: 5})
	options.Training = true
	g := s.Graph(options)
	loss := model.Loss(g)
	g.Backward(loss)
	testbed.Start(t, s)
	return s, g, loss
}

// gradients returns those of one batch, with a share of the weights pruned, and the loss among them.
func gradients(t *testing.T, dev kernels.Device, config transformer.Config, options nn.GraphOptions, sparsity float64,
	batch []nn.Example,
) map[string][]float32 {
	s, g, loss := start(t, dev, config, options)
	testbed.MaskRandomly(t, s, sparsity)
	require.NoError(t, g.Run(batch))
	total, err := loss.Take().Wait()
	require.NoError(t, err)
	all := testbed.Collect(t, s, s.Gradient)
	all["loss"] = []float32{float32(total.Mean())}
	return all
}

func covering(batch []nn.Example) nn.GraphOptions {
	return nn.GraphOptions{Capacity: nn.Capacity{}.Cover(batch)}
}

func TestEveryGradientMatchesFiniteDifferences(t *testing.T) {
	batch := testbed.Pairs(1, 9, 3, 2, 2, 4)
	for name, other := range map[string]bool{"tied, pre-norm": false, "untied, post-norm": true} {
		t.Run(name, func(t *testing.T) {
			config := transformer.Config{
				Vocab: 9, Width: 8, Hidden: 6, Layers: 1, Heads: 2, Dropout: 0.1, LabelSmoothing: 0.1, Untied: other, PostNorm: other,
			}
			s, g, loss := start(t, testbed.Open(t, "reference", kernels.FP32), config, covering(batch))
			testbed.MaskRandomly(t, s, 0.2)
			testbed.RequireTrueGradients(t, s, g, loss, batch)
		})
	}
}

func TestSplitRecomputedAndWholeBatchesAgree(t *testing.T) {
	config, batch := transformer.Micro(101), testbed.Pairs(2, 101, 5, 9, 12, 3, 1, 1, 7, 14, 9, 6)
	config.Dropout = 0.3
	testbed.OnEach(t, kernels.FP32, func(t *testing.T, dev kernels.Device) {
		whole := gradients(t, dev, config, covering(batch), 0.5, batch)
		small := nn.Capacity{Examples: 2, Inputs: map[string]nn.Extent{"source": {Rows: 13}, "target": {Rows: 14}}}
		for _, options := range []nn.GraphOptions{
			{Capacity: small}, {Capacity: covering(batch).Capacity, Recompute: true}, {Capacity: small, Recompute: true},
		} {
			testbed.RequireNear(t, whole, gradients(t, dev, config, options, 0.5, batch), 1e-5, 1e-7)
		}
	})
}

func TestLogitsInChunksGiveTheSameGradients(t *testing.T) {
	dev := testbed.Open(t, "cpu", kernels.FP32)
	var lengths []int
	for range dev.Info().ChunkRows/20 + 3 {
		lengths = append(lengths, 2, 20)
	}
	config, batch := transformer.Micro(101), testbed.Pairs(3, 101, lengths...)
	testbed.RequireNear(t, gradients(t, dev, config, covering(batch[:3]), 0, batch),
		gradients(t, dev, config, covering(append(batch, batch...)), 0, batch), 1e-4, 1e-7)
}

func TestBF16MatchesTheReferenceAtEveryHeadWidth(t *testing.T) {
	batch := testbed.Pairs(4, 50, 19, 17, 3, 6)
	for _, headWidth := range []int{16, 32, 64, 128} {
		t.Run(fmt.Sprint(headWidth), func(t *testing.T) {
			config := transformer.Tiny(50)
			config.Layers, config.Heads = 1, config.Width/headWidth
			want := gradients(t, testbed.Open(t, "reference", kernels.BF16), config, covering(batch), 0.9, batch)
			for _, name := range testbed.BF16Devices() {
				t.Run(name, func(t *testing.T) {
					got := gradients(t, testbed.Open(t, name, kernels.BF16), config, covering(batch), 0.9, batch)
					// One rounding is up to 2⁻⁸, and a gradient has been through about twenty. Where that
					// tips a ReLU, a whole row of a small batch's gradient comes or goes.
					testbed.RequireNear(t, want, got, 0.05, 1e-4)
					assert.InEpsilon(t, want["loss"][0], got["loss"][0], 1.0/512)
				})
			}
		})
	}
}

func TestRecomputingSavesMemory(t *testing.T) {
	batch := testbed.Pairs(5, 101, 200, 200)
	arena := func(recompute bool) int64 {
		config := transformer.Micro(101)
		config.Layers = 6
		model := transformer.New(config)
		s := nn.NewSession(testbed.Open(t, "reference", kernels.FP32), model.Parameters(), nn.Options{Optimizer: nn.SGD{}})
		g := s.Graph(nn.GraphOptions{Capacity: covering(batch).Capacity, Training: true, Recompute: recompute})
		g.Backward(model.Loss(g))
		plan, err := s.Plan()
		require.NoError(t, err)
		return plan.Graphs[0].Bytes
	}
	assert.Less(t, arena(true), arena(false)/3)
}

func TestABadConfigIsReported(t *testing.T) {
	config := transformer.Tiny(100)
	config.Heads = 3
	model := transformer.New(config)
	s := nn.NewSession(testbed.Open(t, "reference", kernels.FP32), model.Parameters(), nn.Options{Optimizer: nn.SGD{}})
	g := s.Graph(nn.GraphOptions{})
	g.Backward(model.Loss(g))
	assert.EqualError(t, s.Start(), "the model's width is 128, but must be a multiple of 8 and of its 3 heads")
	_, err := transformer.Preset("huge")
	assert.ErrorContains(t, err, "choose from micro, tiny, small, base, big")
}
