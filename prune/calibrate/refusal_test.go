package calibrate

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/espalier/espalier/internal/bitmask"
	"github.com/espalier/espalier/nn"
	"github.com/espalier/espalier/nn/gpt"
)

func TestACostThatIsNotFiniteIsRefused(t *testing.T) {
	p, goal := new(nn.Parameters).Matrix("w", 1, 2, nn.Constant(0)), Goal{Sparsity: 0.5}
	share := func(input float64) error {
		m := &matrix{values: []float32{1, 2}, mask: bitmask.Full(1, 2)}
		s := &sensitivity{rows: [][]float32{{1}}, inputs: []float32{1, float32(input)}}
		j := &job{goals: map[*nn.Parameter]*matrixGoal{}}
		return j.share([]claim{newClaim(p, m, s, 0, goal)}, goal)
	}
	assert.NoError(t, share(1e30))
	assert.ErrorContains(t, share(math.Inf(1)), "gradients are not finite")
	assert.ErrorContains(t, share(math.NaN()), "gradients are not finite")
}

func TestAShrinkOutOfReachBlamesHeadsOnlyIfTheyWereToGo(t *testing.T) {
	j := &job{runner: &runner{network: gpt.New(gpt.Config{Vocab: 8, Context: 4, Width: 8, Hidden: 8, Layers: 1, Heads: 2})}}
	up := j.network.Parameters().Find("decoder.0.up.weight")
	j.sublayers = []*sublayer{{feedForward: true, products: []*product{{matrices: []*nn.Parameter{up}}}}}
	_, err := j.candidates(ShrinkGoal{Sparsity: 0.99})
	assert.ErrorContains(t, err, "no smaller model")
	_, err = j.candidates(ShrinkGoal{Heads: new(1)})
	assert.ErrorContains(t, err, "cannot lose heads")
}
