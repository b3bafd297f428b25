package testbed

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
	"gorgonia.org/tensor"

	"github.com/espalier/espalier/nn"
)

// Start starts a session until the test ends.
func Start(t testing.TB, s *nn.Session) {
	t.Helper()
	require.NoError(t, s.Start())
	t.Cleanup(func() { require.NoError(t, s.Close()) })
}

// Collect reads something of every parameter, such as [nn.Session.Gradient], by name.
func Collect(t testing.TB, s *nn.Session, read func(*nn.Parameter) (*tensor.Dense, error)) map[string][]float32 {
	t.Helper()
	all := map[string][]float32{}
	for _, p := range s.Parameters().All() {
		values, err := read(p)
		require.NoError(t, err)
		all[p.Name()] = values.Float32s()
	}
	return all
}

// RequireNear requires ‖got − want‖ ≤ relative·‖want‖ + absolute for each name. NaN never passes.
func RequireNear(t testing.TB, want, got map[string][]float32, relative, absolute float64) {
	t.Helper()
	require.Len(t, got, len(want))
	for name, values := range want {
		require.Len(t, got[name], len(values), name)
		var distance, size float64
		for i, value := range values {
			distance, size = math.Hypot(distance, float64(got[name][i])-float64(value)), math.Hypot(size, float64(value))
		}
		require.True(t, distance <= relative*size+absolute, "%s is off by %g, with a norm of %g", name, distance, size)
	}
}

// MaskRandomly prunes about the given share of every matrix, the same way on any device.
func MaskRandomly(t testing.TB, s *nn.Session, sparsity float64) {
	t.Helper()
	random := rand.New(rand.NewPCG(1, 2))
	for _, p := range s.Parameters().All() {
		if !p.IsMatrix() {
			continue
		}
		kept := make([]bool, p.Size())
		for i := range kept {
			kept[i] = random.Float64() >= sparsity
		}
		require.NoError(t, s.SetMask(p, tensor.New(tensor.WithShape(p.Shape()...), tensor.WithBacking(kept))))
	}
}

// RequireTrueGradients compares the gradient of every kept weight with a central difference of the loss.
// The graph must have recorded that gradient, and the session must be in float32.
func RequireTrueGradients(t testing.TB, s *nn.Session, g *nn.Graph, loss *nn.Loss, batch []nn.Example) {
	t.Helper()
	measure := func() float64 {
		require.NoError(t, g.Run(batch))
		total, err := loss.Take().Wait()
		require.NoError(t, err)
		return total.Mean()
	}
	middle := measure()
	got, want := Collect(t, s, s.Gradient), Collect(t, s, s.Weights)
	for _, p := range s.Parameters().All() {
		weights, slopes := want[p.Name()], make([]float32, p.Size())
		at := func(index int, value float32) float64 {
			weights[index] = value
			require.NoError(t, s.SetWeights(p, tensor.New(tensor.WithShape(p.Shape()...), tensor.WithBacking(weights))))
			return measure()
		}
		for i, value := range weights {
			for _, step := range []float32{1.0 / 512, 1.0 / 8192} {
				above, below := (at(i, value+step)-middle)/float64(step), (middle-at(i, value-step))/float64(step)
				slopes[i] = float32(above+below) / 2
				if math.Abs(above-below) < 2e-3 { // else a ReLU's kink lies within the step
					break
				}
			}
			weights[i] = value
		}
		at(0, weights[0])
		want[p.Name()] = slopes
	}
	// The absolute part allows for rounding of a float32 loss, which the small step magnifies.
	RequireNear(t, want, got, 0.01, 1e-3)
}
