package decode

import (
	"cmp"
	"errors"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/internal/random"
)

// Sampling says how the next token is chosen. The zero value takes the likeliest, and the lowest id
// among equals.
type Sampling struct {
	// Temperature divides the logits before a token is drawn. At 0 none is drawn, and TopK, TopP
	// and Seed have no effect.
	Temperature float64
	// TopK keeps only this many of the likeliest tokens; 0 keeps all.
	TopK int
	// TopP then keeps the fewest that have this share of the remaining probability; 0 keeps all.
	TopP float64
	// RepetitionPenalty divides the positive logits of the tokens that the text has already, and multiplies the
	// negative ones, at any temperature. Zero stands for 1.
	RepetitionPenalty float64
	Seed              uint64
}

func (s Sampling) check() error {
	switch {
	case !(s.Temperature >= 0) || math.IsInf(s.Temperature, 0):
		return fault.Input("the temperature is %v, but must be a number from 0 up", s.Temperature)
	case !(s.RepetitionPenalty >= 0) || math.IsInf(s.RepetitionPenalty, 0):
		return fault.Input("the repetition penalty is %v, but must be a positive number", s.RepetitionPenalty)
	case s.TopK < 0:
		return fault.Input("top-k is %d, but must not be negative", s.TopK)
	case !(s.TopP >= 0 && s.TopP <= 1):
		return fault.Input("top-p is %v, but must be from 0 to 1", s.TopP)
	}
	return nil
}

var errNotFinite = errors.New("the model's logits are not finite: its weights are damaged, or its training diverged")

type weighted struct {
	token  int32
	weight float64 // its probability, over that of the likeliest
}

type sampler struct {
	Sampling
	source     *rand.PCG
	candidates []weighted
}

func newSampler(s Sampling) *sampler {
	return &sampler{Sampling: s, source: rand.NewPCG(s.Seed, uint64(random.Key(s.Seed)))}
}

func (s *sampler) penalise(logits []float32, text []int32) {
	if s.RepetitionPenalty == 0 {
		return
	}
	for _, token := range slices.Compact(slices.Sorted(slices.Values(text))) {
		if logits[token] < 0 {
			logits[token] *= float32(s.RepetitionPenalty)
		} else {
			logits[token] /= float32(s.RepetitionPenalty)
		}
	}
}

func (s *sampler) choose(logits []float32) (int32, error) {
	best, highest := 0, float32(math.Inf(-1))
	for token, logit := range logits {
		if logit <= highest {
			continue
		}
		if math.IsNaN(float64(logit)) {
			return 0, errNotFinite
		}
		best, highest = token, logit
	}
	if math.IsInf(float64(highest), 0) {
		return 0, errNotFinite
	}
	if s.Temperature == 0 {
		return int32(best), nil
	}
	s.candidates = s.candidates[:0]
	floor := s.topKFloor(logits, highest)
	for token, logit := range logits {
		if logit-highest >= floor {
			s.candidates = append(s.candidates, weighted{int32(token), math.Exp(float64(logit-highest) / s.Temperature)})
		}
	}
	kept := s.candidates
	if s.TopK > 0 {
		kept = likeliest(kept, func(count int, _ float64) bool { return count >= s.TopK })
	}
	if s.TopP > 0 && s.TopP < 1 {
		wanted := s.TopP * total(kept)
		kept = likeliest(kept, func(_ int, weight float64) bool { return weight >= wanted })
	}
	// Only raw words are taken from the generator, whose stream is the same in every release of Go.
	left := float64(s.source.Uint64()>>11) / (1 << 53) * total(kept)
	for _, c := range kept {
		left -= c.weight
		if left < 0 {
			return c.token, nil
		}
	}
	return int32(best), nil // for what rounding left over
}

// topKFloor returns a bound on logit − highest that the TopK likeliest tokens reach, or else −∞. It spares the others
// their exponentials.
func (s *sampler) topKFloor(logits []float32, highest float32) float32 {
	for depth := 4.0; s.TopK > 0 && depth <= 64; depth *= 2 {
		floor, count := float32(-depth*s.Temperature), 0
		for _, logit := range logits {
			if logit-highest >= floor {
				count++
			}
		}
		if count >= s.TopK {
			return floor
		}
	}
	return float32(math.Inf(-1))
}

func total(candidates []weighted) (weight float64) {
	for _, c := range candidates {
		weight += c.weight
	}
	return weight
}

// likeliest returns the fewest of the likeliest candidates whose count and weight are enough. It sorts
// them a band of weights at a time, since to sort a whole vocabulary would take as long as the model.
func likeliest(candidates []weighted, enough func(count int, weight float64) bool) []weighted {
	const band = 16
	count, weight := 0, 0.0
	for floor := 1.0 / band; count < len(candidates); floor /= band {
		end := count
		for i := count; i < len(candidates); i++ {
			if candidates[i].weight >= floor {
				candidates[end], candidates[i] = candidates[i], candidates[end]
				end++
			}
		}
		slices.SortFunc(candidates[count:end], func(a, b weighted) int {
			return cmp.Or(cmp.Compare(b.weight, a.weight), cmp.Compare(a.token, b.token))
		})
		for count < end {
			weight, count = weight+candidates[count].weight, count+1
			if enough(count, weight) {
				return candidates[:count]
			}
		}
	}
	return candidates
}
