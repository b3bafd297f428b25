package prune_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"gorgonia.org/tensor"

	"github.com/espalier/espalier/internal/element"
	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/internal/testbed"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/nn"
	"github.com/espalier/espalier/prune"
)

func TestMain(m *testing.M) { testbed.Main(m) }

func onEach(t *testing.T, test func(t *testing.T, dev kernels.Device)) {
	testbed.OnEach(t, kernels.FP32, test)
}

// onCPU is for tests of what the host decides, which is the same on every device.
func onCPU(t *testing.T) kernels.Device { return testbed.Open(t, "cpu", kernels.FP32) }

// A matrix is given weights.
type matrix struct {
	name       string
	rows, cols int
	values     []float32
}

func row(name string, values ...float32) matrix { return matrix{name, 1, len(values), values} }

func normal(name string, rows, cols int, deviation float64) matrix {
	random, m := rand.New(rand.NewPCG(uint64(name[0]), uint64(rows))), matrix{name: name, rows: rows, cols: cols}
	for range rows * cols {
		m.values = append(m.values, float32(deviation*random.NormFloat64()))
	}
	return m
}

func declare(matrices ...matrix) *nn.Parameters {
	set := new(nn.Parameters)
	for _, m := range matrices {
		set.Matrix(m.name, m.rows, m.cols, nn.Constant(0))
	}
	return set
}

// A rig is a started session with a pruner, whose methods end the test on an error.
type rig struct {
	*prune.Pruner
	t       require.TestingT
	session *nn.Session
}

// open starts a rig that the caller must close.
func open(t require.TestingT, dev kernels.Device, config prune.Config, matrices ...matrix) rig {
	session := nn.NewSession(dev, declare(matrices...), nn.Options{Optimizer: nn.SGD{}})
	pruner, err := prune.New(session, config)
	require.NoError(t, err)
	require.NoError(t, session.Start())
	r := rig{pruner, t, session}
	for _, m := range matrices {
		r.setWeights(m.name, m.values)
	}
	return r
}

func (r rig) close() { require.NoError(r.t, r.session.Close()) }

func start(t *testing.T, dev kernels.Device, config prune.Config, matrices ...matrix) rig {
	r := open(t, dev, config, matrices...)
	t.Cleanup(r.close)
	return r
}

func (r rig) find(name string) *nn.Parameter { return r.session.Parameters().Find(name) }

func (r rig) setWeights(name string, values []float32) {
	p := r.find(name)
	require.NoError(r.t, r.session.SetWeights(p, tensor.New(tensor.WithShape(p.Shape()...), tensor.WithBacking(values))))
}

// setGradient stands for a backward pass, and writes under zero bits too.
func (r rig) setGradient(name string, values []float32) {
	r.report() // A real pass would settle the session first.
	grad := r.session.State(r.find(name)).Grad
	for i := range grad.Rows {
		require.NoError(r.t, grad.Buffer.Write(grad.RowRange(i, 1).Offset, element.Bytes(values[i*grad.Cols:][:grad.Cols])))
	}
}

func (r rig) must(event *prune.Event, err error) *prune.Event {
	require.NoError(r.t, err)
	return event
}

func (r rig) prune(amount prune.Amount) *prune.Event { return r.must(r.Prune(amount)) }

func (r rig) report() prune.Report {
	report, err := r.Report()
	require.NoError(r.t, err)
	return report
}

// pruned counts the pruned weights of each matrix that takes part.
func (r rig) pruned() (counts []int64) {
	for _, t := range r.report().Tensors {
		counts = append(counts, t.Pruned)
	}
	return counts
}

func (r rig) mask(name string) []bool {
	mask, err := r.session.Mask(r.find(name))
	require.NoError(r.t, err)
	return mask.Bools()
}

// masks lays the masks of all matrices end to end.
func (r rig) masks() (all []bool) {
	for _, p := range r.session.Parameters().All() {
		if p.IsMatrix() {
			all = append(all, r.mask(p.Name())...)
		}
	}
	return all
}

// picture draws a mask as text: # for kept, and a space between rows.
func (r rig) picture(name string) string {
	var text []byte
	for line := range slices.Chunk(r.mask(name), r.find(name).Shape()[1]) {
		for _, kept := range line {
			text = append(text, map[bool]byte{true: '#', false: '.'}[kept])
		}
		text = append(text, ' ')
	}
	return string(text[:len(text)-1])
}

// follow runs the schedule without training, and returns its events.
func (r rig) follow(steps int) (events []prune.Event) {
	for step := range steps + 1 {
		if event := r.must(r.AfterUpdate(step)); event != nil {
			events = append(events, *event)
		}
	}
	return events
}

func given[T float32 | bool](values map[string][]T) prune.Source[T] {
	return prune.Source[T]{Name: "given", Read: func(p *nn.Parameter) ([]T, error) { return values[p.Name()], nil }}
}

func requireRefusal(t *testing.T, err error, words string) {
	t.Helper()
	require.ErrorContains(t, err, words)
	require.True(t, fault.IsInput(err), "%v should blame the input", err)
}
