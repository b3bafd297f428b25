package nn_test

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorgonia.org/tensor"

	"github.com/espalier/espalier/internal/element"
	"github.com/espalier/espalier/internal/testbed"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/nn"
	"github.com/espalier/espalier/nn/safetensors"
)

// A run is a tagger that is ready to train on one batch.
type run struct {
	*tagger
	*nn.Session
	graph *nn.Graph
	batch []nn.Example
}

func startRun(t *testing.T, dev kernels.Device, options nn.Options) run {
	r := run{tagger: newTagger(), batch: tagged(6, 3, 7)}
	r.Session = nn.NewSession(dev, &r.set, options)
	r.graph, _ = r.record(r.Session, r.batch)
	testbed.Start(t, r.Session)
	return r
}

func (r run) train(t *testing.T, steps int) (norm float64) {
	for range steps {
		require.NoError(t, r.graph.Run(r.batch))
		later, err := r.Update(0.01)
		require.NoError(t, err)
		norm, err = later.Wait()
		require.NoError(t, err)
	}
	return norm
}

func saved(t *testing.T, list func() ([]safetensors.Tensor, error)) *safetensors.File {
	tensors, err := list()
	require.NoError(t, err)
	return testbed.Saved(t, tensors)
}

func TestThePlanIsAllThatIsEverAllocated(t *testing.T) {
	testbed.OnEach(t, kernels.AutoPrecision, func(t *testing.T, dev kernels.Device) {
		r := startRun(t, dev, nn.Options{Optimizer: nn.AdamW{}})
		plan, err := r.Plan()
		require.NoError(t, err)
		before, err := dev.Memory()
		require.NoError(t, err)
		testbed.MaskRandomly(t, r.Session, 0.5)
		r.train(t, 3)
		require.NoError(t, r.Close())
		after, err := dev.Memory()
		require.NoError(t, err)
		assert.Equal(t, plan.Device, after.Peak)
		assert.Equal(t, before.Allocations, after.Allocations)
		assert.Zero(t, after.InUse)
	})
}

func TestSavedStateGoesOnToTheSameBits(t *testing.T) {
	testbed.OnEach(t, kernels.AutoPrecision, func(t *testing.T, dev kernels.Device) {
		for _, optimizer := range []nn.Optimizer{nn.AdamW{WeightDecay: 0.1}, nn.SGD{Momentum: 0.9}, nn.SGD{}} {
			first := startRun(t, dev, nn.Options{Optimizer: optimizer})
			testbed.MaskRandomly(t, first.Session, 0.5)
			first.train(t, 2)
			second := startRun(t, dev, nn.Options{Optimizer: optimizer, Seed: 9})
			require.NoError(t, second.graph.Run(second.batch))
			require.NoError(t, second.LoadState(saved(t, first.StateTensors)))
			first.train(t, 2)
			second.train(t, 2)
			assert.Equal(t, testbed.Collect(t, first.Session, first.Weights), testbed.Collect(t, second.Session, second.Weights))
		}
	})
}

func TestAKeptZeroStillTrainsAfterLoading(t *testing.T) {
	dev := testbed.Open(t, "reference", kernels.FP32)
	first, second := startRun(t, dev, nn.Options{Optimizer: nn.SGD{}}), startRun(t, dev, nn.Options{Optimizer: nn.SGD{}})
	weights, kept := slices.Repeat([]float32{0.5}, classes*width), slices.Repeat([]bool{true}, classes*width)
	weights[0], kept[1] = 0, false
	require.NoError(t, first.SetWeights(first.embed.Table, matrix(classes, width, weights)))
	require.NoError(t, first.SetMask(first.embed.Table, matrix(classes, width, kept)))
	require.NoError(t, second.LoadModel(saved(t, first.ModelTensors)))
	second.train(t, 1)

	trained := testbed.Collect(t, second.Session, second.Weights)["embed.weight"]
	assert.NotZero(t, trained[0])
	assert.Zero(t, trained[1])
	mask, err := second.Mask(second.embed.Table)
	require.NoError(t, err)
	assert.Equal(t, kept, mask.Data())
}

func TestLoadingAnotherShapeChangesNothing(t *testing.T) {
	r := startRun(t, testbed.Open(t, "reference", kernels.FP32), nn.Options{Optimizer: nn.SGD{}})
	before := testbed.Collect(t, r.Session, r.Weights)
	file := saved(t, func() ([]safetensors.Tensor, error) {
		return []safetensors.Tensor{
			safetensors.Float32Tensor("embed.weight", []int{classes, width}, make([]float32, classes*width)),
			safetensors.Float32Tensor("hidden.weight", []int{2, 3}, make([]float32, 6)),
		}, nil
	})
	assert.EqualError(t, r.LoadModel(file), `the file's "hidden.weight" is F32 [2 3], but the model's is F32 [8 8]`)
	assert.Equal(t, before, testbed.Collect(t, r.Session, r.Weights))
}

func TestAWeightThatComesBackStartsFromZero(t *testing.T) {
	r := startRun(t, testbed.Open(t, "reference", kernels.FP32), nn.Options{Optimizer: nn.SGD{}})
	require.NoError(t, r.SetMask(r.hidden.Weight, matrix(width, width, make([]bool, width*width))))
	require.NoError(t, r.SetMask(r.hidden.Weight, nil))
	assert.Equal(t, make([]float32, width*width), testbed.Collect(t, r.Session, r.Weights)["hidden.weight"])
	kept, err := r.Kept(r.hidden.Weight)
	require.NoError(t, err)
	assert.EqualValues(t, width*width, kept)
}

func TestANonFiniteGradientSkipsTheUpdate(t *testing.T) {
	testbed.OnEach(t, kernels.AutoPrecision, func(t *testing.T, dev kernels.Device) {
		r := startRun(t, dev, nn.Options{Optimizer: nn.AdamW{}, Clip: 1})
		before := testbed.Collect(t, r.Session, r.Weights)
		require.NoError(t, r.graph.Accumulate(r.batch, math.Inf(1)))
		norm := r.train(t, 1)
		assert.True(t, math.IsNaN(norm) || math.IsInf(norm, 0), norm)
		assert.Equal(t, before, testbed.Collect(t, r.Session, r.Weights))
		assert.Less(t, r.train(t, 1), 100.0)
		assert.NotEqual(t, before, testbed.Collect(t, r.Session, r.Weights))
	})
}

func TestTensorsGoInWhateverTheirLayout(t *testing.T) {
	var set nn.Parameters
	layer := nn.NewLinear(&set, "layer", 2, 3)
	s := nn.NewSession(testbed.Open(t, "reference", kernels.FP32), &set, nn.Options{})
	columns, err := matrix(2, 3, []float32{1, 2, 9, 3, 4, 9}).Slice(nil, tensor.S(0, 2))
	require.NoError(t, err)
	batch := []nn.Example{{Values: map[string]tensor.Tensor{"x": columns}}}
	g := graphFor(s, batch)
	out := layer.Apply(g.Values("x", 2)).Output()
	testbed.Start(t, s)

	transposed := matrix(2, 3, []float32{1, 0, 1, 0, 1, 1})
	require.NoError(t, transposed.T())
	require.NoError(t, s.SetWeights(layer.Weight, transposed))
	require.NoError(t, g.Run(batch))
	y, err := out.Read()
	require.NoError(t, err)
	assert.Equal(t, []float32{1, 2, 3, 3, 4, 7}, y.Float32s())

	require.NoError(t, g.Run(append(batch, batch...)))
	_, err = out.Read()
	assert.ErrorContains(t, err, "the last took 2")
	assert.ErrorContains(t, s.SetWeights(layer.Weight, matrix(3, 2, make([]float64, 6))), "holds float64, but must hold float32")
	assert.ErrorContains(t, s.SetWeights(layer.Weight, matrix(2, 3, make([]float32, 6))), "shape [2 3], but must have [3 2]")
}

func TestStepIsRunAndUpdate(t *testing.T) {
	testbed.OnEach(t, kernels.AutoPrecision, func(t *testing.T, dev kernels.Device) {
		apart, together := startRun(t, dev, nn.Options{Optimizer: nn.AdamW{}}), startRun(t, dev, nn.Options{Optimizer: nn.AdamW{}})
		for _, batch := range [][]nn.Example{tagged(6, 3), tagged(7, 7, 7, 2), nil} {
			apart.batch = batch
			later, err := together.graph.Step(batch, 0.01)
			require.NoError(t, err)
			norm, err := later.Wait()
			require.NoError(t, err)
			assert.Equal(t, apart.train(t, 1), norm)
			assert.Equal(t, testbed.Collect(t, apart.Session, apart.Weights), testbed.Collect(t, together.Session, together.Weights))
		}
	})
}

func TestAGraphWithoutInputsSeesPrunedWeightsAsZero(t *testing.T) {
	var set nn.Parameters
	p := set.Matrix("weight", 1, 2, nn.Constant(3))
	s := nn.NewSession(testbed.Open(t, "reference", kernels.FP32), &set, nn.Options{})
	g, seen := s.Graph(nn.GraphOptions{}), s.Reserve("copy", kernels.Float32, 1, 2)
	g.Record(&kernels.Copy{X: s.State(p).Values, Out: seen})
	testbed.Start(t, s)
	require.NoError(t, s.SetMask(p, matrix(1, 2, []bool{true, false})))
	require.NoError(t, g.Run(nil))
	got := make([]float32, 2)
	require.NoError(t, seen.Buffer.Read(0, element.Bytes(got)))
	assert.Equal(t, []float32{3, 0}, got)
}
