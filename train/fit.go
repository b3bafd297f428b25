package train

import (
	"cmp"
	"fmt"

	"github.com/espalier/espalier/internal/fabric"
	"github.com/espalier/espalier/internal/units"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/nn"
	"github.com/espalier/espalier/train/dist/ranks"
)

// A Fit is how a run's updates are fitted into memory.
type Fit struct {
	nn.Plan
	Limit        int64 `json:"limit_bytes"` // 0 if there is none
	MicroBatches int   `json:"micro_batches"`
	Recompute    bool  `json:"recompute"`
	// LargestBatch is the most tokens that would fit in one piece with nothing recomputed, up to 2²⁰.
	// Only [Plan] works it out, and only where there is a limit.
	LargestBatch int `json:"largest_batch_tokens"`
}

// String says in one line what was chosen.
func (f Fit) String() string {
	text := units.Bytes(f.Total)
	if f.Limit > 0 {
		text += " of " + units.Bytes(f.Limit)
	}
	return text + ", with " + split{f.MicroBatches, f.Recompute}.String()
}

// A split is one way to trade time for memory. It changes an update only by rounding.
type split struct {
	Parts     int  `json:"parts"`
	Recompute bool `json:"recompute"`
}

func (s split) String() string {
	text := "each update in one piece"
	if s.Parts > 1 {
		text = fmt.Sprintf("each update in %d micro-batches", s.Parts)
	}
	if s.Recompute {
		text += " and activations recomputed"
	}
	return text
}

// Plan works out the memory of a run as [New] would, but allocates nothing and writes nothing. The
// target may come from device.Describe; unless it is an open device, only config sets a limit. If
// nothing fits, the error is a [*kernels.OutOfMemoryError]. With a World, the plan is for one of its
// ranks, and the others take no part.
func Plan(target kernels.Target, model Model, source Source, config Config) (Fit, error) {
	config, err := config.ForModel(model).withDefaults()
	if err != nil {
		return Fit{}, err
	}
	steps, err := config.PlannedSteps(source)
	if err != nil {
		return Fit{}, err
	}
	if config.Prune, err = config.Prune.Resolve(steps); err != nil {
		return Fit{}, err
	}
	f, err := newFitter(target, model, source, config, nil)
	if err != nil {
		return Fit{}, err
	}
	from, err := openSources(config, false, true, nil)
	defer func() { _ = from.Close() }() // They are only read.
	if err != nil {
		return Fit{}, err
	}
	storage, err := newStorage(model, config, from)
	if err = cmp.Or(err, f.setStorage(storage, from)); err != nil {
		return Fit{}, err
	}
	_, fit, err := f.search(split{})
	if err == nil && f.limit > 0 {
		fit.LargestBatch, err = f.largestBatch()
	}
	return fit, err
}

// A fitter searches for the fastest split that stays within a limit.
type fitter struct {
	target    kernels.Target
	model     Model
	config    Config
	demand    demand
	sources   sources
	storage   map[*nn.Parameter]nn.Storage
	limit     int64         // 0 for none
	group     kernels.Group // nil on a single rank
	ncclBytes int64         // the allowance for the group's own memory
	ncclTaken int64         // as much of that as is missing from the device's free memory already
}

// newFitter takes a nil group from ranks that have not connected, and only want a plan.
func newFitter(target kernels.Target, model Model, source Source, config Config, group *ranks.Group) (*fitter, error) {
	demand, err := measureDemand(source, config)
	if err != nil {
		return nil, err
	}
	f := &fitter{target: target, model: model, config: config, demand: demand, limit: config.MemoryLimit}
	if config.world().Size() > 1 {
		f.group = cmp.Or(group, config.world().PlannedGroup())
		if target.Info().Kind == "cuda" {
			f.ncclBytes = fabric.LinkBytes
		}
	}
	if group != nil {
		f.ncclTaken = f.ncclBytes
	}
	return f, f.readLimit()
}

// readLimit lowers the limit to what the device has free just now.
func (f *fitter) readLimit() error {
	device, ok := f.target.(kernels.Device)
	if !ok {
		return nil
	}
	limit, err := nn.MemoryLimit(device, f.config.MemoryLimit)
	limit += f.ncclTaken
	if f.limit == 0 || limit < f.limit {
		f.limit = max(limit, 1)
	}
	return err
}

// try plans a capacity, and reports whether it fits.
func (f *fitter) try(capacity nn.Capacity, recompute bool) (*programs, bool, error) {
	p, err := f.record(capacity, recompute)
	return p, err == nil && (f.limit == 0 || p.plan.Total <= f.limit), err
}

// trySmallest is try for the split that needs the least memory.
func (f *fitter) trySmallest(d demand) (*programs, bool, error) {
	return f.try(d.divided(d.finest()), true)
}

// lowerLimit lowers the limit below a plan that the device has refused. If no plan is smaller, it returns
// the refusal with advice.
func (f *fitter) lowerLimit(from nn.Plan, refused *kernels.OutOfMemoryError) error {
	smallest, _, err := f.trySmallest(f.demand)
	if err != nil {
		return err
	}
	if from.Total <= smallest.plan.Total {
		f.limit = max(1, min(refused.Limit, from.Total-1))
		final := f.explainRefusal(from)
		final.Err = refused.Err
		return final
	}
	// Each call gives up half of what can be given up, or at least a quarter of the activations, so there are few.
	var arena int64
	for _, graph := range from.Graphs {
		arena = max(arena, graph.Bytes)
	}
	f.limit = max(smallest.plan.Total, from.Total-max(arena/4, (from.Total-smallest.plan.Total)/2)-1)
	return f.readLimit()
}

// search returns the programs of the first split that fits: the wanted one, if any; then the fewest
// micro-batches; then the fewest with activations recomputed.
func (f *fitter) search(wanted split) (best *programs, fit Fit, err error) {
	var last *programs
	fits := func(s split) bool {
		var ok bool
		if err == nil {
			last, ok, err = f.try(f.demand.divided(s.Parts), s.Recompute)
		}
		if ok {
			best, fit = last, Fit{Plan: last.plan, Limit: f.limit, MicroBatches: s.Parts, Recompute: s.Recompute}
		}
		return ok
	}
	if wanted.Parts > 0 && fits(wanted) || fits(split{Parts: 1}) {
		return best, fit, nil
	}
	finest := f.demand.finest()
	for _, recompute := range []bool{false, true} {
		if fits(split{finest, recompute}) {
			lowest(1, finest, func(parts int) bool { return fits(split{parts, recompute}) })
			return best, fit, err
		}
	}
	if err != nil {
		return nil, Fit{}, err
	}
	return nil, Fit{}, f.explainRefusal(last.plan)
}

// lowest returns the first number from low to high at which holds becomes true, or high. The last call
// that returned true was for that number, if any was.
func lowest(low, high int, holds func(int) bool) int {
	for low < high {
		if middle := (low + high) / 2; holds(middle) {
			high = middle
		} else {
			low = middle + 1
		}
	}
	return high
}

func (f *fitter) largestBatch() (tokens int, err error) {
	const unit, most = 64, 1 << 20
	over := func(count int) bool {
		var ok bool
		if err == nil {
			_, ok, err = f.try(f.demand.scaled(float64(count*unit)/float64(f.config.BatchTokens)), false)
		}
		return !ok
	}
	high := 1
	for high*unit <= most && !over(high) {
		high *= 2
	}
	return unit * (lowest(high/2+1, min(high, most/unit+1), over) - 1), err
}
