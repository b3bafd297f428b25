package decode

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSamplingDrawsWhatItShould(t *testing.T) {
	var logits []float32
	for _, probability := range []float64{0.1, 0.5, 0.01, 0.3, 0.09, 0} {
		logits = append(logits, float32(math.Log(probability)))
	}
	for sampling, want := range map[Sampling][]float64{
		{}:                                    {0, 1, 0, 0, 0, 0},
		{Temperature: 1}:                      {0.1, 0.5, 0.01, 0.3, 0.09, 0},
		{Temperature: 1, TopK: 99, TopP: 1}:   {0.1, 0.5, 0.01, 0.3, 0.09, 0},
		{Temperature: 0.5}:                    {0.028, 0.698, 0, 0.251, 0.023, 0},
		{Temperature: 1e-30}:                  {0, 1, 0, 0, 0, 0},
		{Temperature: 1, TopK: 2}:             {0, 0.625, 0, 0.375, 0, 0},
		{Temperature: 1, TopP: 0.85}:          {0.111, 0.556, 0, 0.333, 0, 0},
		{Temperature: 1, TopK: 2, TopP: 0.61}: {0, 1, 0, 0, 0, 0},
	} {
		const draws = 10000
		sampler, shares := newSampler(sampling), make([]float64, len(logits))
		for range draws {
			token, err := sampler.choose(logits)
			require.NoError(t, err)
			shares[token] += 1.0 / draws
		}
		assert.InDeltaSlice(t, want, shares, 0.015, "%+v", sampling)
	}
	_, err := newSampler(Sampling{}).choose([]float32{1, float32(math.NaN())})
	assert.ErrorContains(t, err, "not finite")
	for _, bad := range []Sampling{{Temperature: -1}, {TopK: -1}, {TopP: 95}, {TopP: math.NaN()}} {
		assert.Error(t, bad.check())
	}
}

func normalLogits(count int, deviation float64) []float32 {
	random, logits := rand.New(rand.NewPCG(1, 2)), make([]float32, count)
	for i := range logits {
		logits[i] = float32(math.Round(8*deviation*random.NormFloat64()) / 8) // Many are equal.
	}
	return logits
}

func TestTopKDrawsAsIfAllTokensWereWeighed(t *testing.T) {
	const k = 20
	logits := normalLogits(500, 3)
	// With all the others at −∞ and a k that covers the vocabulary, every token is weighed and sorted.
	order, only := make([]int, len(logits)), slices.Repeat([]float32{float32(math.Inf(-1))}, len(logits))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(logits[b], logits[a]) })
	for _, token := range order[:k] {
		only[token] = logits[token]
	}
	for _, temperature := range []float64{0.01, 0.3, 1, 50} {
		got, want := newSampler(Sampling{Temperature: temperature, TopK: k}), newSampler(Sampling{Temperature: temperature, TopK: len(logits)})
		for range 100 {
			a, errA := got.choose(logits)
			b, errB := want.choose(only)
			require.NoError(t, cmp.Or(errA, errB))
			require.Equal(t, b, a, "at the temperature %v", temperature)
		}
	}
}

func BenchmarkSampling(b *testing.B) {
	logits := normalLogits(49152, 3)
	for _, k := range []int{0, 50} {
		b.Run(fmt.Sprint("top-k=", k), func(b *testing.B) {
			sampler := newSampler(Sampling{Temperature: 1, TopK: k})
			for b.Loop() {
				_, _ = sampler.choose(logits)
			}
		})
	}
}

func TestThePenaltyLowersWhatTheTextHas(t *testing.T) {
	logits := []float32{4, -1, 3}
	newSampler(Sampling{RepetitionPenalty: 2}).penalise(logits, []int32{0, 1, 0})
	assert.Equal(t, []float32{2, -2, 3}, logits)
}

func TestALoopIsToldFromALongText(t *testing.T) {
	start := []int32{1, 2, 3, 4}
	assert.True(t, repeats(slices.Concat(start, slices.Repeat([]int32{5, 6}, 9)), 4))
	assert.False(t, repeats(slices.Concat(start, []int32{1, 2, 5, 6, 7, 8, 3, 4}), 4))
}
