package train

import (
	"fmt"
	"math"
	"slices"

	"github.com/espalier/espalier/internal/units"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/nn"
	"github.com/espalier/espalier/prune"
)

// explainRefusal explains a plan that is the smallest there is, and still too large.
func (f *fitter) explainRefusal(plan nn.Plan) *kernels.OutOfMemoryError {
	advice := []string{fmt.Sprintf("%s more memory: this is the smallest plan, with activations recomputed and "+
		"micro-batches no larger than the longest example", units.Bytes(plan.Total-f.limit))}

	longest := 0
	for _, extent := range f.demand.Inputs {
		longest = max(longest, extent.Longest)
	}
	tooLong := lowest(1, longest, func(length int) bool {
		_, ok, _ := f.trySmallest(f.demand.capped(length)) // an error counts as no help
		return !ok
	})
	if tooLong > 2 {
		advice = append(advice, fmt.Sprintf("a maximum length of %d tokens (the longest example has %d)", tooLong-2, longest-1))
	}

	withSGD := *f
	withSGD.config.Optimizer = nn.SGD{}
	if p, ok, err := withSGD.trySmallest(f.demand); err == nil && p.plan.Total < plan.Total {
		verdict := "which is still too much"
		if ok {
			verdict = "which fits"
		}
		advice = append(advice, fmt.Sprintf("SGD without momentum: %s in all, %s", units.Bytes(p.plan.Total), verdict))
	}
	advice = slices.Concat(advice[:1], f.sparserStart(), advice[1:], f.smallerModel(plan))
	return &kernels.OutOfMemoryError{Need: plan.Total, Limit: f.limit, Parts: plan.Parts, Largest: plan.Largest, Advice: advice}
}

// sparserStart names the least starting sparsity, in whole percents, at which the run would fit.
func (f *fitter) sparserStart() []string {
	var total int64
	fits := func(percent int) bool {
		sparse := *f
		c := &sparse.config.Prune
		c.Start, c.Schedule, c.Masks, c.Pattern = float64(percent)/100, nil, prune.Source[bool]{}, prune.Pattern{}
		if f.config.Prune.Schedule == nil {
			c.Scope = 0
		}
		sparse.config = sparse.config.ForModel(f.model)
		var storage map[*nn.Parameter]nn.Storage
		var err error
		if *c, err = c.Resolve(0); err == nil {
			storage, err = newStorage(f.model, sparse.config, f.sources)
		}
		if err != nil || sparse.setStorage(storage, f.sources) != nil { // An error counts as no help.
			return false
		}
		p, ok, _ := sparse.trySmallest(f.demand)
		if ok {
			total = p.plan.Total
		}
		return ok
	}
	const most = 99
	if !fits(most) {
		return nil
	}
	percent := lowest(1, most, fits)
	return []string{fmt.Sprintf("a run that is sparse from the start: --start-sparsity %v fits, in %s", float64(percent)/100, units.Bytes(total))}
}

// smallerModel says how many weights there is room for, supposing that all memory goes with their number.
func (f *fitter) smallerModel(plan nn.Plan) []string {
	var weights int64
	for _, p := range f.model.Parameters().All() {
		weights += p.Size()
	}
	room := float64(f.limit-(plan.Total-plan.Device)) / float64(plan.Device)
	if room <= 0 {
		return nil
	}
	return []string{fmt.Sprintf("a model of about %.0f weights or fewer (this one has %d)", math.Floor(room*float64(weights)), weights)}
}
