package chart

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"gonum.org/v1/plot"
)

func labels(ticks []plot.Tick) (all []string) {
	for _, tick := range ticks {
		all = append(all, tick.Label)
	}
	return all
}

func TestRoundTicks(t *testing.T) {
	for span, want := range map[[2]float64][]string{
		{0, 20784}:   {"0", "5k", "10k", "15k", "20k", "25k"},
		{2.85, 3.56}: {"2.8", "3.0", "3.2", "3.4", "3.6"},
		{0.1, 0.7}:   {"0.1", "0.2", "0.3", "0.4", "0.5", "0.6", "0.7"},
		{3.4, 3.4}:   {"3.2", "3.3", "3.4", "3.5", "3.6"},
		{0, 0}:       {"0", "0.2", "0.4", "0.6", "0.8", "1.0"},
	} {
		assert.Equal(t, want, labels(RoundTicks(span[0], span[1])), span)
	}
}

func TestSparsitiesThatWouldOverlapHaveOneLabel(t *testing.T) {
	quality := Quality{Families: []Family{{Marks: []Mark{{Sparsity: 0.5}, {Sparsity: 0.51}, {Sparsity: 0.95}, {Sparsity: 0.98}}}}}
	assert.Equal(t, []string{"0%", "50%", "95%", "98%"}, labels(quality.Ticks()))
}
