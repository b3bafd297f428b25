package train

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestEachDecayOfTheRate(t *testing.T) {
	for decay, want := range map[Decay][]float64{
		InverseSqrt: {4, 8, 6.532, 5.657, 5.060},
		Linear:      {4, 8, 6, 4, 2},
		Cosine:      {4, 8, 6.828, 4, 1.172},
		NoDecay:     {4, 8, 8, 8, 8},
	} {
		for i, rate := range want {
			assert.InDelta(t, rate, Config{Steps: 5, Rate: 8, Warmup: 2, Decay: decay}.rate(i+1), 1e-3, "%s, step %d", decay, i+1)
		}
	}
	assert.InDelta(t, 6, Config{Steps: 3, Rate: 8, Warmup: Off, Decay: Linear}.rate(1), 1e-9)
	for step := 1; step <= 20; step++ {
		assert.Equal(t, Config{Steps: 20, Cooldown: 6}.cooldownFactor(step), Config{Steps: 20, Decay: InverseSqrtCooldown}.cooldownFactor(step))
	}
	assert.ErrorContains(t, Decay("step").check(), `no decay "step"`)
}
