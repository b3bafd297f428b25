package train

import (
	"math"
	"slices"
	"strings"

	"github.com/espalier/espalier/internal/fault"
)

// A Decay is how the learning rate falls after the warm-up.
type Decay string

// The decays. Linear and Cosine reach nothing just after the run's last step.
const (
	InverseSqrt Decay = "inverse-sqrt" // as 1/√step; without a warm-up the rate is constant
	// InverseSqrtCooldown is InverseSqrt with a cool-down over the last 3/10 of the run, unless [Config.Cooldown] has another.
	InverseSqrtCooldown Decay = "inverse-sqrt-cooldown"
	Linear              Decay = "linear"
	Cosine              Decay = "cosine"
	NoDecay             Decay = "none"
)

// Decays lists the names of the decays.
func Decays() []string {
	return []string{string(InverseSqrt), string(InverseSqrtCooldown), string(Linear), string(Cosine), string(NoDecay)}
}

func (d Decay) check() error {
	if !slices.Contains(Decays(), string(d)) {
		return fault.Input("the learning rate has no decay %q: choose from %s", d, strings.Join(Decays(), ", "))
	}
	return nil
}

// rate returns the learning rate of a step, counted from 1.
func (c Config) rate(step int) float64 {
	step, warmup := max(step, 1), max(c.Warmup, 0)
	if step <= warmup {
		return c.Rate * (float64(step) / float64(warmup))
	}
	done := min(1, float64(step-warmup)/float64(max(c.Steps-warmup, 0)+1))
	switch {
	case c.Decay == Linear:
		return c.Rate * (1 - done)
	case c.Decay == Cosine:
		return c.Rate * (1 + math.Cos(math.Pi*done)) / 2
	case c.Decay == NoDecay || warmup == 0:
		return c.Rate
	}
	return c.Rate * (1 / math.Sqrt(float64(step)/float64(warmup)))
}

// cooldownFactor returns what the cool-down leaves of the rate at a step.
func (c Config) cooldownFactor(step int) float64 {
	return min(1, float64(c.Steps-step+1)/float64(c.cooldown(c.Steps)+1))
}

// cooldown returns the length of the cool-down in a run of so many steps.
func (c Config) cooldown(steps int) int {
	if c.Cooldown == 0 && c.Decay == InverseSqrtCooldown {
		return steps * 3 / 10
	}
	return c.Cooldown
}

// lastSharedStep returns the last step whose rate is the same in a run of so many steps as in any longer one.
func (c Config) lastSharedStep(steps int) int {
	if c.Decay == Linear || c.Decay == Cosine {
		return min(max(c.Warmup, 0), steps-c.Cooldown)
	}
	return steps - c.cooldown(steps)
}
