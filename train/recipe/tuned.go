package recipe

import (
	"cmp"
	"math"
	"strconv"

	"github.com/espalier/espalier/model"
	"github.com/espalier/espalier/nn"
	"github.com/espalier/espalier/nn/family"
	"github.com/espalier/espalier/train"
)

// These were chosen on Multi30k's validation set, for the translator of one preset.
const (
	tunedPreset      = "tiny"
	tunedRate        = 1.5e-2
	tunedWeightDecay = 0.25
)

// isTuned reports whether the run is a new one of the kind for which the tuned settings were measured. A wider model
// may not bear their rate, and neither may one that was trained elsewhere.
func (r *Recipe) isTuned() bool {
	_, sgd := r.Optimizer.(nn.SGD)
	shape := r.Network.Shape()
	return r.stored == nil && !sgd && r.preset.name == tunedPreset && (r.Init == "" || r.learnsFromOwn) &&
		shape.Task == family.Translate && !model.OfHuggingFace(r.Network) && shape.Width <= r.preset.network(shape.Task).Shape().Width
}

// tune fills in the tuned settings, where they apply and the spec has none of its own.
func (r *Recipe) tune() {
	tuned, usual := r.isTuned(), nn.AdamW{}
	if tuned {
		usual.WeightDecay = tunedWeightDecay
	} else if r.stored != nil {
		usual, _ = r.stored.Config.Optimizer.(nn.AdamW)
	}
	if adam, isAdam := r.Optimizer.(nn.AdamW); isAdam || r.Optimizer == nil && tuned {
		if adam.WeightDecay = cmp.Or(adam.WeightDecay, usual.WeightDecay); adam.WeightDecay == train.Off {
			adam.WeightDecay = 0
		}
		r.Optimizer = adam
	}
	if !tuned {
		return
	}
	if r.Warmup != train.Off {
		r.Rate = cmp.Or(r.Rate, r.bearableRate())
		if r.Cooldown == 0 {
			r.Decay = cmp.Or(r.Decay, train.InverseSqrtCooldown)
		}
	}
	if r.ScaleDropout == nil && r.Shape.Dropout == nil && r.Branch == "" { // A branch has its dense run's dropout.
		r.ScaleDropout = new(true)
	}
}

// bearableRate is the tuned rate, scaled down for a warm-up of fewer tokens than the preset's: a steeper climb does lasting
// harm. It is at least the preset's plain rate, which a run of epochs takes too, as its warm-up is not known yet.
func (r *Recipe) bearableRate() float64 {
	p, warmup := r.preset, r.Warmup
	if r.Epochs == 0 {
		warmup = r.warmup(cmp.Or(r.Steps, p.steps))
	}
	share := float64(warmup) * float64(cmp.Or(r.BatchTokens, p.batchTokens)) / float64(p.warmup*p.batchTokens)
	return max(p.rate, math.Round(1e5*tunedRate*min(share, 1))/1e5)
}

// scaleDropout multiplies the dropout by the share of the weights that will be left, if the spec asks for that.
func (r *Recipe) scaleDropout(network family.Model, steps int) (family.Model, error) {
	if r.ScaleDropout == nil || !*r.ScaleDropout || r.stored != nil && r.Shape.Dropout == nil { // A stored one is scaled already.
		return network, nil
	}
	var pruning map[string]string
	if r.stored != nil {
		pruning = r.stored.Pruning
	} else if resolved, err := r.Prune.Resolve(steps); err == nil { // If not, the trainer will say why.
		pruning = resolved.Settings()
	}
	sparsity, _ := strconv.ParseFloat(pruning["sparsity"], 64) // A dense run has none.
	const digits = 1e4
	return model.Reconfigure(network, map[string]any{"dropout": math.Round(digits*network.Shape().Dropout*(1-sparsity)) / digits})
}
