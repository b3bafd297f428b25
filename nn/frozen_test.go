package nn_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/espalier/espalier/internal/testbed"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/nn"
)

func TestAFrozenParameterStaysAndChangesNoOtherGradient(t *testing.T) {
	dev, batch := testbed.Open(t, "cpu", kernels.FP32), tagged(5, 3)
	run := func(t *testing.T, frozen string) (gradients map[string][]float32, bytes int64) {
		m := newTagger()
		if frozen != "" {
			m.set.Find(frozen).Freeze()
		}
		s := nn.NewSession(dev, &m.set, nn.Options{Optimizer: nn.AdamW{WeightDecay: 0.1}, Debug: true})
		g, _ := m.record(s, batch)
		require.NoError(t, s.Start())
		defer func() { require.NoError(t, s.Close()) }()
		require.NoError(t, g.Run(batch))
		gradients, before := map[string][]float32{}, map[string][]float32{}
		for _, p := range m.set.All() {
			weights, err := s.Weights(p)
			require.NoError(t, err)
			before[p.Name()] = weights.Float32s()
			if gradient, err := s.Gradient(p); p.Frozen() {
				require.ErrorContains(t, err, "is frozen")
			} else {
				gradients[p.Name()] = gradient.Float32s()
			}
		}
		_, err := s.Update(0.1)
		require.NoError(t, err)
		for _, p := range m.set.All() {
			after, err := s.Weights(p)
			require.NoError(t, err)
			assert.Equal(t, p.Frozen(), assert.ObjectsAreEqual(before[p.Name()], after.Float32s()), p.Name())
		}
		plan, err := s.Plan()
		require.NoError(t, err)
		for _, part := range plan.Parts {
			if part.Name == "gradients" || part.Name == "optimizer state" {
				bytes += part.Bytes
			}
		}
		return gradients, bytes
	}
	all, whole := run(t, "")
	for name := range all {
		t.Run(name, func(t *testing.T) {
			gradients, bytes := run(t, name)
			assert.Less(t, bytes, whole)
			assert.Len(t, gradients, len(all)-1)
			for other, gradient := range gradients {
				assert.Equal(t, all[other], gradient, other)
			}
		})
	}
}
