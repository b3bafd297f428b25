package main

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/espalier/espalier/cuda/sim"
	"github.com/espalier/espalier/internal/testbed"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/nn"
)

func TestMain(m *testing.M) { testbed.Main(m) }

func start(t *testing.T, dev kernels.Device, batch []nn.Example, recompute bool) (*nn.Session, *nn.Graph, *nn.Loss) {
	m := newModel()
	s := nn.NewSession(dev, m.Parameters(), nn.Options{Optimizer: nn.SGD{}, Debug: recompute})
	g := s.Graph(nn.GraphOptions{Capacity: nn.Capacity{}.Cover(batch), Training: true, Recompute: recompute})
	loss := m.Loss(g)
	g.Backward(loss)
	testbed.Start(t, s)
	return s, g, loss
}

func TestTheGradientMatchesFiniteDifferences(t *testing.T) {
	batch := generate(3, 2)
	s, g, loss := start(t, testbed.Open(t, "cpu", kernels.FP32), batch, false)
	testbed.RequireTrueGradients(t, s, g, loss, batch)
}

func TestEveryDeviceGivesTheSameGradient(t *testing.T) {
	batch := generate(3, 5)
	gradients := func(t *testing.T, dev kernels.Device, room []nn.Example, recompute bool) map[string][]float32 {
		s, g, _ := start(t, dev, room, recompute)
		require.NoError(t, g.Run(batch[:3]))
		return testbed.Collect(t, s, s.Gradient)
	}
	want := gradients(t, testbed.Open(t, "reference", kernels.FP32), batch[:3], false)
	testbed.OnEach(t, kernels.FP32, func(t *testing.T, dev kernels.Device) {
		testbed.RequireNear(t, want, gradients(t, dev, batch, true), 1e-5, 0)
	})
}

// Without looking back, the loss cannot be much below ¾·ln 7 = 1.46.
func TestTheModelLearnsAsItIsPruned(t *testing.T) {
	for _, name := range testbed.Devices()[1:] {
		t.Run(name, func(t *testing.T) {
			var out strings.Builder
			require.NoError(t, run(&out, testbed.Open(t, name, kernels.AutoPrecision)))
			t.Log(out.String())
			_, last, _ := strings.Cut(out.String(), fmt.Sprintf("step %d:", steps))
			var loss float64
			_, err := fmt.Sscanf(last, " held-out loss %f, sparsity 0.50", &loss)
			require.NoError(t, err)
			assert.Less(t, loss, 0.05)
		})
	}
}

func TestAStepWithTheOpIsOneGraphLaunch(t *testing.T) {
	if !slices.Contains(testbed.Devices(), "cuda:0") {
		t.Skip("NOT TESTED: it needs -tags cuda")
	}
	sim.Require(t)
	batch := generate(3, 2)
	_, g, _ := start(t, testbed.Open(t, "cuda:0", kernels.FP32), batch, false)
	step := func() sim.Counters {
		norm, err := g.Step(batch, 0.1)
		require.NoError(t, err)
		_, err = norm.Wait()
		require.NoError(t, err)
		return sim.ReadCounters(t)
	}
	before, after := step(), step()
	assert.Equal(t, before.GraphLaunches+1, after.GraphLaunches)
	assert.Equal(t, before.Launches, after.Launches)
	assert.Equal(t, before.Allocations, after.Allocations)
}
