package nn_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/espalier/espalier/internal/testbed"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/nn"
)

// A reader is an LSTM between two embeddings, of words and of its starting state, and a classifier.
type reader struct {
	set         nn.Parameters
	words, seed nn.Embedding
	lstm        nn.LSTM
	out         nn.Linear
	layers      int
}

func newReader(config nn.LSTMConfig) *reader {
	m, wide := &reader{layers: max(config.Layers, 1)}, config.Hidden
	if config.In = 3; config.Bidirectional {
		wide *= 2
	}
	m.words, m.seed = nn.NewEmbedding(&m.set, "words", classes, config.In), nn.NewEmbedding(&m.set, "seed", classes, wide)
	m.lstm, m.out = nn.NewLSTM(&m.set, "lstm", config), nn.NewLinear(&m.set, "out", wide, classes)
	return m
}

func (m *reader) start(g *nn.Graph) []nn.LSTMState {
	seed := m.seed.Apply(g.Tokens("topic"))
	return slices.Repeat([]nn.LSTMState{{Hidden: nn.Tanh(seed), Cell: seed}}, m.layers)
}

// tag gives the gradient to the LSTM's output, and classify to its final state alone.
func (m *reader) tag(g *nn.Graph) *nn.Loss {
	y, _ := m.lstm.Apply(m.words.Apply(g.Tokens("words")), m.start(g))
	return m.out.CrossEntropy(y, g.Tokens("tags"), 0)
}

func (m *reader) classify(g *nn.Graph) *nn.Loss {
	_, final := m.lstm.Apply(m.words.Apply(g.Tokens("words")), m.start(g))
	return m.out.CrossEntropy(nn.Add(final[0].Cell, final[m.layers-1].Hidden), g.Tokens("class"), 0)
}

// topical is tagged, with one "topic" and one "class" for each example.
func topical(lengths ...int) []nn.Example {
	batch := tagged(lengths...)
	for i, e := range batch {
		e.Tokens["topic"], e.Tokens["class"] = []int32{int32(i % classes)}, e.Tokens["tags"][:1]
	}
	return batch
}

func TestLSTMGradientsAreTrue(t *testing.T) {
	for name, config := range map[string]nn.LSTMConfig{
		"forward": {Hidden: 3}, "reverse": {Hidden: 2, Reverse: true},
		"both": {Hidden: 1, Layers: 2, Bidirectional: true, Dropout: 0.3},
	} {
		for use, record := range map[string]func(*reader, *nn.Graph) *nn.Loss{"output": (*reader).tag, "final": (*reader).classify} {
			t.Run(name+"/"+use, func(t *testing.T) {
				m, batch := newReader(config), topical(2, 5, 1, 5)
				s := nn.NewSession(testbed.Open(t, "reference", kernels.FP32), &m.set, nn.Options{Optimizer: nn.SGD{}})
				g := graphFor(s, batch)
				loss := record(m, g)
				g.Backward(loss)
				testbed.Start(t, s)
				testbed.MaskRandomly(t, s, 0.3)
				testbed.RequireTrueGradients(t, s, g, loss, batch)
			})
		}
	}
}

func TestLSTMGradientsSurviveEveryWayOfRunning(t *testing.T) {
	batch := topical(3, 9, 1, 4, 9, 2)
	whole, roomy := nn.Capacity{}.Cover(batch), nn.Capacity{}.Cover(topical(12, 12, 9, 1, 1, 1, 1))
	roomy.Examples, roomy.Inputs["class"] = 60, nn.Extent{Rows: 60} // more than the LSTM's inputs have rows
	gradients := func(t *testing.T, dev kernels.Device, options nn.GraphOptions, debug bool) map[string][]float32 {
		m := newReader(nn.LSTMConfig{Hidden: 5, Layers: 2, Bidirectional: true, Dropout: 0.2})
		s := nn.NewSession(dev, &m.set, nn.Options{Optimizer: nn.SGD{}, Debug: debug})
		options.Training = true
		g := s.Graph(options)
		g.Backward(m.classify(g))
		testbed.Start(t, s)
		testbed.MaskRandomly(t, s, 0.5)
		require.NoError(t, g.Run(batch))
		return testbed.Collect(t, s, s.Gradient)
	}
	want := gradients(t, testbed.Open(t, "reference", kernels.FP32), nn.GraphOptions{Capacity: whole}, false)
	for name, options := range map[string]nn.GraphOptions{
		"split": {Capacity: nn.Capacity{}.Cover(batch[:2])}, "roomy": {Capacity: roomy}, "recomputed": {Capacity: whole, Recompute: true},
	} {
		t.Run(name, func(t *testing.T) {
			for _, debug := range []bool{false, true} {
				testbed.RequireNear(t, want, gradients(t, testbed.Open(t, "cpu", kernels.FP32), options, debug), 1e-5, 1e-7)
			}
		})
	}
	for _, name := range append(testbed.BF16Devices(), "reference") {
		t.Run("bf16/"+name, func(t *testing.T) {
			got := gradients(t, testbed.Open(t, name, kernels.BF16), nn.GraphOptions{Capacity: whole, Recompute: true}, name == "reference")
			testbed.RequireNear(t, want, got, 0.03, 1e-5)
		})
	}
}

func TestAnLSTMReadsAlikeWholeAndATokenAtATime(t *testing.T) {
	const hidden = 6
	for _, reverse := range []bool{false, true} {
		m, batch := newReader(nn.LSTMConfig{Hidden: hidden, Reverse: reverse}), topical(2, 4, 3)
		s := nn.NewSession(testbed.Open(t, "cpu", kernels.FP32), &m.set, nn.Options{})
		carries := [2]nn.Carry{s.NewCarry(len(batch), hidden), s.NewCarry(len(batch), hidden)}
		keep := func(state []nn.LSTMState) {
			carries[0].Store(state[0].Hidden)
			carries[1].Store(state[0].Cell)
		}
		whole, one := graphFor(s, batch), nn.Extent{Rows: len(batch), Longest: 1}
		start := m.start(whole)
		keep(start)
		y, _ := m.lstm.Apply(m.words.Apply(whole.Tokens("words")), start)
		step := s.Graph(nn.GraphOptions{Capacity: nn.Capacity{Examples: len(batch), Inputs: map[string]nn.Extent{"word": one, "row": one}}})
		row := step.Tokens("row")
		next, state := m.lstm.Apply(m.words.Apply(step.Tokens("word")), []nn.LSTMState{{carries[0].Load(row), carries[1].Load(row)}})
		keep(state)
		all, latest := y.Output(), next.Output()
		testbed.Start(t, s)

		for number, e := range batch {
			require.NoError(t, whole.Run(batch))
			want, err := all.Read()
			require.NoError(t, err)
			first, at := 0, int32(number)
			for _, earlier := range batch[:number] {
				first += len(earlier.Tokens["words"])
			}
			walk := slices.All(e.Tokens["words"])
			if reverse {
				walk = slices.Backward(e.Tokens["words"])
			}
			for position, word := range walk {
				require.NoError(t, step.Run([]nn.Example{{Tokens: map[string][]int32{"word": {word}, "row": {at}}}}))
				got, err := latest.Read()
				require.NoError(t, err)
				assert.InDeltaSlice(t, want.Float32s()[(first+position)*hidden:][:hidden], got.Float32s(), 1e-6)
				at = 0
			}
		}
	}
}

func TestLSTMMistakesAreNamed(t *testing.T) {
	dev, batch := testbed.Open(t, "reference", kernels.FP32), topical(2, 3)
	for want, config := range map[string]nn.LSTMConfig{
		"-1 layers": {Hidden: 2, Layers: -1}, "both Bidirectional and Reverse": {Hidden: 2, Bidirectional: true, Reverse: true},
		"dropout rate 1,": {Hidden: 2, Dropout: 1},
	} {
		m := newReader(config)
		s := nn.NewSession(dev, &m.set, nn.Options{})
		m.tag(graphFor(s, batch))
		require.ErrorContains(t, s.Start(), want)
	}
	for want, record := range map[string]func(m *reader, g *nn.Graph, x nn.Value){
		"has 1 layers, but was given 2":    func(m *reader, g *nn.Graph, x nn.Value) { m.lstm.Apply(x, slices.Repeat(m.start(g), 2)) },
		"but those of lstm are [2, 2]":     func(m *reader, _ *nn.Graph, x nn.Value) { m.lstm.Apply(x, []nn.LSTMState{{Cell: x}}) },
		"weight_ih_l0 has the shape [8 3]": func(m *reader, g *nn.Graph, _ nn.Value) { m.lstm.Apply(g.Values("features", width), nil) },
		"but the carry is float32[4, 3]":   func(*reader, *nn.Graph, nn.Value) {},
	} {
		m := newReader(nn.LSTMConfig{Hidden: 2})
		s := nn.NewSession(dev, &m.set, nn.Options{})
		g := graphFor(s, batch)
		x := m.words.Apply(g.Tokens("words"))
		record(m, g, x)
		s.NewCarry(4, 3).Store(x)
		shape := new(kernels.ShapeError)
		require.ErrorAs(t, s.Start(), &shape)
		assert.Contains(t, shape.Problem, want)
		assert.Contains(t, shape.File, "lstm_test.go")
	}

	m := newReader(nn.LSTMConfig{Hidden: 2})
	s := nn.NewSession(dev, &m.set, nn.Options{})
	batch[1].Tokens["topic"] = []int32{1, 2}
	g := graphFor(s, batch)
	m.tag(g)
	testbed.Start(t, s)
	require.ErrorContains(t, g.Run(batch), `an LSTM's starting state pairs "topic", of length 2`)
}

func TestRoomForLongSequencesCostsAnLSTMOnlyItsCounts(t *testing.T) {
	planned := func(longest int) int64 {
		m, extent := newReader(nn.LSTMConfig{Hidden: 32, Layers: 2, Bidirectional: true}), nn.Extent{Rows: 1024, Longest: longest}
		s := nn.NewSession(testbed.Open(t, "cpu", kernels.FP32), &m.set, nn.Options{Optimizer: nn.SGD{}})
		g := s.Graph(nn.GraphOptions{Capacity: nn.Capacity{
			Examples: 64, Inputs: map[string]nn.Extent{"words": extent, "tags": extent, "topic": {Rows: 64}},
		}})
		g.Backward(m.tag(g))
		plan, err := s.Plan()
		require.NoError(t, err)
		return plan.Device
	}
	const bytesForEachPosition = 16
	assert.EqualValues(t, (256-16)*bytesForEachPosition, planned(256)-planned(16))
}
