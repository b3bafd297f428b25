package prune_test

import (
	"bytes"
	"math"
	"os"
	"path"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorgonia.org/tensor"

	"github.com/espalier/espalier/internal/bitmask"
	"github.com/espalier/espalier/internal/element"
	"github.com/espalier/espalier/internal/testbed"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/nn"
	"github.com/espalier/espalier/nn/safetensors"
	"github.com/espalier/espalier/prune"
)

// A model records its loss on a graph.
type model interface {
	Parameters() *nn.Parameters
	Loss(g *nn.Graph) *nn.Loss
}

// tied uses one 10×4 table three times, beside a 4×5 matrix and a bias.
type tied struct {
	set    nn.Parameters
	table  nn.Embedding
	linear nn.Linear
}

func newTied() *tied {
	m := &tied{}
	m.table, m.linear = nn.NewEmbedding(&m.set, "table", 10, 4), nn.NewLinear(&m.set, "linear", 5, 4)
	return m
}

func (m *tied) Parameters() *nn.Parameters { return &m.set }

func (m *tied) Loss(g *nn.Graph) *nn.Loss {
	target := g.Tokens("target")
	x := nn.Add(m.table.Apply(target.Shifted(2)), m.table.Apply(target.Shifted(1)))
	x = nn.Add(x, m.linear.Apply(g.Values("features", 5)))
	return nn.Linear{Weight: m.table.Table}.CrossEntropy(nn.Dropout(x, 0.1), target, 0.1)
}

// A loop is a rig that trains.
type loop struct {
	rig
	plain, whole *nn.Graph
	batch        []nn.Example
}

func startLoop(t *testing.T, dev kernels.Device, m model, optimizer nn.Optimizer, config prune.Config) loop {
	return startLoopIn(t, dev, m, nn.Options{Optimizer: optimizer}, config)
}

// storageFor is the least storage for a config, or masked storage with the same start.
func storageFor(t *testing.T, m model, config prune.Config, kind kernels.Storage) map[*nn.Parameter]nn.Storage {
	storage, err := config.Storage(m.Parameters(), nil)
	require.NoError(t, err)
	for p, s := range storage {
		if kind == kernels.Masked {
			s.Kind = kind
			storage[p] = s
		}
	}
	return storage
}

func startLoopIn(t *testing.T, dev kernels.Device, m model, options nn.Options, config prune.Config) loop {
	options.Clip, options.Seed = 1, 1
	l := loop{batch: testbed.Pairs(1, 10, 2, 7)}
	features := tensor.New(tensor.WithShape(7, 5), tensor.WithBacking(normal("features", 7, 5, 1).values))
	l.batch[0].Values = map[string]tensor.Tensor{"features": features}
	session := nn.NewSession(dev, m.Parameters(), options)
	pruner, err := prune.New(session, config)
	require.NoError(t, err)
	record := func(whole bool) *nn.Graph {
		g := session.Graph(nn.GraphOptions{Capacity: nn.Capacity{}.Cover(l.batch), Training: true, WholeGradients: whole})
		g.Backward(m.Loss(g))
		return g
	}
	if l.plain = record(false); pruner.Regrows() {
		l.whole = record(true)
	}
	testbed.Start(t, session)
	l.rig = rig{pruner, t, session}
	return l
}

func (l loop) update(rate float64) {
	_, err := l.session.Update(rate)
	require.NoError(l.t, err)
}

// train follows the schedule through the steps from first to last, of which 0 trains nothing.
func (l loop) train(first, last int) (events []prune.Event) {
	note := func(event *prune.Event) {
		if event != nil {
			events = append(events, *event)
		}
	}
	for step := first; step <= last; step++ {
		if graph := l.plain; step > 0 {
			if l.NeedsWholeGradients(step) {
				graph = l.whole
			}
			require.NoError(l.t, graph.Run(l.batch))
			note(l.must(l.BeforeUpdate(step)))
			l.update(0.05 / math.Sqrt(float64(l.Clock(step))))
		}
		note(l.must(l.AfterUpdate(step)))
	}
	return events
}

// state returns all that a checkpoint would hold, by name, with packed matrices spread out.
func (l loop) state() map[string][]byte {
	tensors, err := l.session.StateTensors()
	require.NoError(l.t, err)
	state := map[string][]byte{}
	for _, t := range tensors {
		var data bytes.Buffer
		require.NoError(l.t, t.Write(&data))
		state[t.Name] = data.Bytes()
		if p := l.find(path.Base(t.Name)); p != nil && p.IsMatrix() && len(t.Shape) == 1 {
			state[t.Name] = make([]byte, 4*p.Size())
			bitmask.FromBools(1, int(p.Size()), l.mask(p.Name())).Row(0).Spread(state[t.Name], data.Bytes(), 4)
		}
	}
	return state
}

// requireZeroWherePruned looks at the weights in masked storage, and at whichever moments there are.
func (l loop) requireZeroWherePruned() {
	for _, p := range l.session.Parameters().All() {
		state := l.session.State(p)
		for _, t := range []kernels.Tensor{state.Values, state.Mean, state.Variance} {
			if t.IsZero() || state.Storage() != kernels.Masked {
				continue
			}
			l.report() // This settles the session.
			data := make([]uint32, t.Bytes()/4)
			require.NoError(l.t, t.Buffer.Read(t.Offset, element.Bytes(data)))
			for i, kept := range l.mask(p.Name()) {
				require.True(l.t, kept || data[i/t.Cols*t.Stride+i%t.Cols] == 0, "%s[%d] is pruned, but not zero", p.Name(), i)
			}
		}
	}
}

func TestTiedWeightsHaveOneMaskAndOneVote(t *testing.T) {
	onEach(t, func(t *testing.T, dev kernels.Device) {
		l := startLoop(t, dev, newTied(), nn.AdamW{}, prune.Config{Scope: prune.Global})
		assert.EqualValues(t, 30, l.prune(prune.Target(0.5)).Count)
		assert.EqualValues(t, 60, l.report().Weights)
		assert.Len(t, l.report().Tensors, 2)
	})
}

func TestPrunedWeightsNeverComeBack(t *testing.T) {
	onEach(t, func(t *testing.T, dev kernels.Device) {
		for _, optimizer := range []nn.Optimizer{nn.AdamW{WeightDecay: 0.1}, nn.SGD{Momentum: 0.9}} {
			l := startLoop(t, dev, newTied(), optimizer, prune.Config{Scope: prune.Module, Schedule: prune.OneShot{Final: 0.5, Step: 5}})
			l.train(0, 5)
			masks, weights := l.masks(), l.state()["table.weight"]
			for step := 6; step <= 25; step++ {
				l.train(step, step)
				l.requireZeroWherePruned()
			}
			assert.Equal(t, masks, l.masks())
			assert.NotEqual(t, weights, l.state()["table.weight"], "the kept weights train")
		}
	})
}

func TestTheUpdateHonoursAPruneAtAnyMoment(t *testing.T) {
	onEach(t, func(t *testing.T, dev kernels.Device) {
		for moment := range 3 {
			l := startLoop(t, dev, newTied(), nn.SGD{}, prune.Config{})
			for passes := range 3 {
				if passes == moment {
					l.prune(prune.Target(0.5))
				}
				if passes < 2 {
					require.NoError(t, l.plain.Accumulate(l.batch, 0.5))
				}
			}
			squares := 0.0
			for name, gradient := range testbed.Collect(t, l.session, l.session.Gradient) {
				for i, g := range gradient {
					if !l.find(name).IsMatrix() || l.mask(name)[i] {
						squares += float64(g * g)
					}
				}
			}
			later, err := l.session.Update(0.1)
			require.NoError(t, err)
			norm, err := later.Wait()
			require.NoError(t, err)
			assert.InEpsilon(t, math.Sqrt(squares), norm, 1e-5, "only kept weights count toward the clipping norm")
			l.requireZeroWherePruned()
			assert.EqualValues(t, 30, l.report().Pruned)
		}
	})
}

func TestRewindingGivesTheSnapshotUnderTheMask(t *testing.T) {
	onEach(t, func(t *testing.T, dev kernels.Device) {
		schedule := prune.Lottery{Final: 0.75, Rounds: 2, Length: 5, RewindTo: 2}
		l := startLoop(t, dev, newTied(), nn.AdamW{}, prune.Config{Scope: prune.Global, Schedule: schedule})
		l.train(0, 2)
		snapshot := l.state()
		for round, pruned := range []int64{30, 45} {
			events := l.train(3+3*round, 5+3*round)
			require.Len(t, events, 1)
			assert.True(t, events[0].Rewound)
			assert.Equal(t, pruned, l.report().Pruned)
			state := l.state()
			for _, p := range l.session.Parameters().All() {
				want := slices.Clone(element.View[uint32](snapshot[p.Name()]))
				for i := range want {
					if p.IsMatrix() && !l.mask(p.Name())[i] {
						want[i] = 0
					}
				}
				assert.Equal(t, want, element.View[uint32](state[p.Name()]), p.Name())
				assert.Zero(t, slices.Max(state["variance/"+p.Name()]))
			}
		}
		var clock []int
		for step := 1; step <= 12; step++ {
			clock = append(clock, l.Clock(step))
		}
		assert.Equal(t, []int{1, 2, 3, 4, 5, 3, 4, 5, 3, 4, 5, 6}, clock)
	})
}

func TestRewindingTheRateKeepsTheWeightsAndNeedsNoSnapshot(t *testing.T) {
	dev := onCPU(t)
	l := startLoop(t, dev, newTied(), nn.AdamW{}, prune.Config{Schedule: prune.Lottery{Final: 0.5, Rounds: 1, Length: 4, KeepWeights: true}})
	plain := startLoop(t, dev, newTied(), nn.AdamW{}, prune.Config{Schedule: prune.OneShot{Final: 0.5, Step: 4}})
	l.train(0, 4)
	plain.train(0, 4)
	assert.Equal(t, plain.state()["table.weight"], l.state()["table.weight"])
	assert.Len(t, l.state(), len(plain.state()))
	assert.Equal(t, 1, l.Clock(5))
}

func everyMethod() []prune.Config {
	sparse, scores := prune.OneShot{Final: 0.6}, map[string][]float32{"table.weight": normal("t", 10, 4, 1).values, "linear.weight": normal("l", 4, 5, 1).values}
	return []prune.Config{
		{Schedule: prune.Cubic{Final: 0.9}, Criterion: prune.Random},
		{Schedule: prune.Cubic{Final: 0.9}, Start: 0.5},
		{Schedule: prune.Cubic{Final: 0.7}, Cap: 0.75, Scores: given(scores)},
		{Schedule: prune.Geometric{Share: 0.1, Every: 3}, Criterion: prune.Saliency, Scope: prune.Normalized},
		{Schedule: prune.Linear{}, Pattern: prune.NOfM(2, 4)},
		{Schedule: prune.Linear{Final: 0.6}, Pattern: prune.Blocks(2, 1, prune.L2)},
		{Schedule: prune.Lottery{Final: 0.8, Rounds: 3, RewindTo: 2}},
		{Schedule: sparse, Regrowth: prune.Regrowth{Growth: prune.RigL, Every: 3}},
		{Schedule: sparse, Regrowth: prune.Regrowth{Growth: prune.SET, Every: 3}},
		{Schedule: prune.Cubic{Final: 0.6, End: 4}, Regrowth: prune.Regrowth{Growth: prune.RigL, Every: 3}, Exclude: []string{"linear*"}},
	}
}

func TestEveryMethodResumesToTheSameBits(t *testing.T) {
	for _, kind := range []kernels.Storage{kernels.Masked, kernels.Kept} {
		for _, config := range everyMethod() {
			config = resolve(t, config, 20)
			start := func() loop {
				m := newTied()
				return startLoopIn(t, onCPU(t), m, nn.Options{Optimizer: nn.AdamW{}, Storage: storageFor(t, m, config, kind)}, config)
			}
			first, second := start(), start()
			first.train(0, 7)
			handOver(t, first.session, second.session)
			masks, events := first.masks(), first.train(8, 20)
			require.NotEqual(t, masks, first.masks(), "%v", config.Settings())
			assert.Equal(t, events, second.train(8, 20))
			assert.Equal(t, first.state(), second.state(), "%v", config.Settings())
			first.requireZeroWherePruned()
		}
	}
}

func TestEveryMethodGivesTheSameInKeptAndMaskedStorage(t *testing.T) {
	onEach(t, func(t *testing.T, dev kernels.Device) {
		for _, config := range everyMethod() {
			config = resolve(t, config, 12)
			var loops [2]loop
			for i, kind := range []kernels.Storage{kernels.Masked, kernels.Kept} {
				m := newTied()
				loops[i] = startLoopIn(t, dev, m, nn.Options{Optimizer: nn.AdamW{}, Storage: storageFor(t, m, config, kind)}, config)
				loops[i].batch = append(loops[i].batch, loops[i].batch[0]) // in two micro-batches
				loops[i].batch[1].ID++
				require.Equal(t, kind, loops[i].session.State(m.table.Table).Storage())
			}
			masked, kept := loops[0], loops[1]
			require.Equal(t, masked.train(0, 12), kept.train(0, 12), "%v", config.Settings())
			require.Equal(t, masked.masks(), kept.masks(), "%v", config.Settings())
			testbed.RequireNear(t, testbed.Collect(t, masked.session, masked.session.Weights), testbed.Collect(t, kept.session, kept.session.Weights), 1e-3, 1e-4)
		}
	})
}

func TestAStartFromTrainedWeightsKeepsTheLargest(t *testing.T) {
	weights := []matrix{normal("a", 30, 50, 1), row("b", 1, -2, 2, 2, -2, 0.5, 3, 0)}
	config := resolve(t, prune.Config{Start: 0.625, Scope: prune.Module}, 10)
	want := start(t, onCPU(t), config, weights...)
	tensors, err := want.session.ModelTensors()
	require.NoError(t, err)
	file, set := testbed.Saved(t, tensors), declare(weights...)
	want.follow(0)

	storage, err := config.Storage(set, file)
	require.NoError(t, err)
	got := nn.NewSession(onCPU(t), set, nn.Options{Storage: storage})
	testbed.Start(t, got)
	require.NoError(t, got.LoadModel(file))
	assert.Equal(t, testbed.Collect(t, want.session, want.session.Weights), testbed.Collect(t, got, got.Weights))
	assert.Equal(t, "...##.#.", rig{t: t, session: got}.picture("b"))
}

func TestANewHeadIsDrawnAtTheStartingSparsity(t *testing.T) {
	body := normal("body", 4, 8, 1)
	for name, stored := range map[string][]matrix{"no head": {body}, "a larger head": {body, normal("head", 5, 8, 1)}} {
		tensors, err := start(t, onCPU(t), prune.Config{}, stored...).session.ModelTensors()
		require.NoError(t, err)
		file, set := testbed.Saved(t, tensors), declare(body, normal("head", 2, 8, 1))
		storage, err := resolve(t, prune.Config{Start: 0.75, Scope: prune.Module}, 10).Storage(set, file)
		require.NoError(t, err, name)
		session := nn.NewSession(onCPU(t), set, nn.Options{Storage: storage})
		testbed.Start(t, session)
		require.NoError(t, session.LoadModel(file, set.Find("head")), name)
		kept, err := session.Kept(set.Find("head"))
		require.NoError(t, err, name)
		assert.EqualValues(t, 4, kept, name)
	}
}

func TestAGradualScheduleRisesFromTheStart(t *testing.T) {
	config := resolve(t, prune.Config{Start: 0.5, Schedule: prune.Linear{Final: 0.9, Begin: prune.FromStart, End: 4, Every: 1}}, 4)
	var reached []float64
	for _, event := range start(t, onCPU(t), config, normal("a", 10, 10, 1)).follow(4) {
		reached = append(reached, event.Sparsity)
	}
	assert.Equal(t, []float64{0.5, 0.6, 0.7, 0.8, 0.9}, reached)

	_, err := prune.Config{Start: 0.9, Schedule: prune.Cubic{Final: 0.8}}.Resolve(10)
	requireRefusal(t, err, "start at the sparsity 0.9, which is above its final 0.8")
}

func handOver(t *testing.T, from, to *nn.Session) {
	tensors, err := from.StateTensors()
	require.NoError(t, err)
	var data bytes.Buffer
	require.NoError(t, safetensors.Write(&data, nil, tensors))
	path := filepath.Join(t.TempDir(), "state.safetensors")
	require.NoError(t, os.WriteFile(path, data.Bytes(), 0o600))
	file, err := safetensors.Open(path)
	require.NoError(t, err)
	require.NoError(t, to.LoadState(file))
	require.NoError(t, file.Close())
}

// A session that is simply given the same weights has no stale form of them to go by.
func TestTheNextPassSeesAPruneOrARewind(t *testing.T) {
	for _, name := range testbed.BF16Devices() {
		dev := testbed.Open(t, name, kernels.BF16)
		for _, schedule := range []prune.Schedule{prune.OneShot{Final: 0.5, Step: 2}, prune.Lottery{Final: 0.5, Rounds: 1, Length: 2}} {
			config := prune.Config{Schedule: schedule}
			pruned, loaded := startLoop(t, dev, newTied(), nn.AdamW{}, config), startLoop(t, dev, newTied(), nn.AdamW{}, config)
			pruned.train(0, 2)
			handOver(t, pruned.session, loaded.session)
			pruned.train(3, 3)
			loaded.train(3, 3)
			assert.Equal(t, loaded.state(), pruned.state(), "%s, %+v", name, schedule)
		}
	}
}
