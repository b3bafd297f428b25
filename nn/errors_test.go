package nn_test

import (
	"math"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorgonia.org/tensor"

	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/internal/testbed"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/nn"
)

func TestAWrongShapeNamesOpShapesAndLine(t *testing.T) {
	var set nn.Parameters
	layer := nn.NewLinear(&set, "layer", 12, 4)
	s := nn.NewSession(testbed.Open(t, "reference", kernels.FP32), &set, nn.Options{Optimizer: nn.SGD{}})
	g := graphFor(s, tagged(3, 2))
	_, file, line, _ := runtime.Caller(0)
	y := layer.Apply(g.Values("features", width))
	g.Backward(layer.CrossEntropy(nn.Attend(y, y, y, 3), g.Tokens("tags"), 0)) // later mistakes do not hide the first

	var shape *kernels.ShapeError
	require.ErrorAs(t, s.Start(), &shape)
	assert.Equal(t, &kernels.ShapeError{
		Op: "matmul", Problem: "the input is float32[5, 8], but weights of shape [4, 12] take 12 columns",
		File: file, Line: line + 1,
	}, shape)
}

func TestMistakesInRecording(t *testing.T) {
	batch := tagged(3, 2)
	for want, record := range map[string]func(s *nn.Session, m *tagger){
		`has no room for "colours"`: func(s *nn.Session, _ *tagger) { graphFor(s, batch).Tokens("colours") },
		"belongs to another graph": func(s *nn.Session, _ *tagger) {
			nn.Add(graphFor(s, batch).Values("features", width), graphFor(s, batch).Values("features", width))
		},
		"was not in the session's set": func(s *nn.Session, _ *tagger) { newTagger().record(s, batch) },
		"declare them all first":       func(_ *nn.Session, m *tagger) { nn.NewLinear(&m.set, "late", 1, 1) },
		"recorded already": func(s *nn.Session, m *tagger) {
			g, loss := m.record(s, batch)
			g.Backward(loss)
		},
		"the rate is NaN": func(s *nn.Session, _ *tagger) {
			nn.Dropout(graphFor(s, batch).Values("features", width), math.NaN())
		},
		"cannot be split into 0 heads": func(s *nn.Session, _ *tagger) {
			x := graphFor(s, batch).Values("features", width)
			nn.Attend(x, x, x, 0)
		},
		"record every graph before": func(s *nn.Session, m *tagger) {
			_, err := s.Plan()
			require.NoError(t, err)
			m.record(s, batch)
		},
	} {
		m := newTagger()
		s := nn.NewSession(testbed.Open(t, "reference", kernels.FP32), &m.set, nn.Options{Optimizer: nn.SGD{}})
		record(s, m)
		assert.ErrorContains(t, s.Start(), want)
	}
}

func TestABadExampleIsRefusedAndChangesNothing(t *testing.T) {
	m := newTagger()
	s := nn.NewSession(testbed.Open(t, "reference", kernels.FP32), &m.set, nn.Options{Optimizer: nn.SGD{}})
	g, loss := m.record(s, tagged(3))
	testbed.Start(t, s)
	before := testbed.Collect(t, s, s.Gradient)
	for want, spoil := range map[string]func(tokens map[string][]int32){
		`"words" gives the index 7, but embed.weight has 0 to 6`: func(e map[string][]int32) { e["words"][1] = classes },
		`"tags" gives the index -1`:                              func(e map[string][]int32) { e["tags"][0] = -1 },
		`"tags" is missing or empty`:                             func(e map[string][]int32) { delete(e, "tags") },
		`has length 4, but the capacity's longest is 3`:          func(e map[string][]int32) { e["words"] = make([]int32, 4) },
		`pairs "words", of length 3, with "tags", of length 2`:   func(e map[string][]int32) { e["tags"] = e["tags"][:2] },
	} {
		batch := tagged(3, 3)
		spoil(batch[1].Tokens)
		err := g.Run(batch)
		assert.ErrorContains(t, err, "example 1 of the batch")
		assert.ErrorContains(t, err, want)
		assert.True(t, fault.IsInput(err))
	}
	assert.Equal(t, before, testbed.Collect(t, s, s.Gradient))
	total, err := loss.Take().Wait()
	require.NoError(t, err)
	assert.Zero(t, total)
}

func TestDebugNamesTheFirstOpWithABadOutput(t *testing.T) {
	testbed.OnEach(t, kernels.FP32, func(t *testing.T, dev kernels.Device) {
		m, batch := newTagger(), tagged(3, 4)
		s := nn.NewSession(dev, &m.set, nn.Options{Optimizer: nn.AdamW{}, Debug: true})
		g, _ := m.record(s, batch)
		testbed.Start(t, s)
		require.NoError(t, g.Run(batch[:1]))

		bias := make([]float32, width)
		bias[5] = float32(math.Inf(1))
		require.NoError(t, s.SetWeights(m.hidden.Bias, tensor.New(tensor.WithBacking(bias))))
		assert.ErrorContains(t, g.Run(batch), `matmul in the layer "middle": its output Y has +Inf in row 0, column 5`)
	})
}

func TestAPlanOverTheLimitAllocatesNothing(t *testing.T) {
	m, dev := newTagger(), testbed.Open(t, "reference", kernels.FP32)
	s := nn.NewSession(dev, &m.set, nn.Options{Optimizer: nn.AdamW{}, MemoryLimit: 1000})
	m.record(s, tagged(5))
	var refused *kernels.OutOfMemoryError
	require.ErrorAs(t, s.Start(), &refused)
	var sum int64
	for _, part := range refused.Parts {
		sum += part.Bytes
	}
	assert.Equal(t, refused.Need, sum)
	assert.EqualValues(t, 1000, refused.Limit)
	memory, err := dev.Memory()
	require.NoError(t, err)
	assert.Zero(t, memory.Allocations)
}
