package nn

import (
	"cmp"
	"errors"
	"slices"

	"github.com/espalier/espalier/kernels"
)

// A Plan is all the memory that a session will use, in bytes.
type Plan struct {
	Total int64 `json:"total_bytes"` // Device, plus what is mapped from files and the allowance for the driver or the process
	// Device is exactly what the session allocates.
	Device int64                `json:"device_bytes"`
	Parts  []kernels.MemoryPart `json:"parts"` // they add up to Total
	// Graphs is what each program needs of the arena; the activations are the largest of these.
	Graphs  []kernels.MemoryPart `json:"graphs"`
	Largest []kernels.MemoryPart `json:"largest"` // the largest values of the largest program
}

// largestListed is the length of [Plan.Largest].
const largestListed = 8

// Plan ends recording and works out the session's memory, without allocating any.
func (s *Session) Plan() (Plan, error) {
	if s.plan == nil && s.err == nil {
		if len(s.parts) != len(s.stateful())+len(cmp.Or(s.options.Teacher, &Parameters{}).list) {
			return Plan{}, errors.New("the model declared parameters after its session was made: declare them all first")
		}
		for _, g := range s.graphs {
			g.finish()
		}
		for _, r := range s.rewirings {
			r.planPasses()
		}
		s.updater.record(s)
		s.repacker.record(s)
		s.checksums.sums = s.Reserve(s.small.name, kernels.Int64, 2, 1)
		if s.options.Group != nil {
			s.buckets = newBuckets(s.trained, s.gradients.size)
		}
		if s.err == nil {
			s.plan = s.layOut()
		}
	}
	if s.err != nil {
		return Plan{}, s.err
	}
	return *s.plan, nil
}

func (s *Session) layOut() *Plan {
	plan := &Plan{}
	largest := s.graphs[0]
	// The update was recorded after the graphs that need to know its scratch.
	for _, g := range slices.Backward(s.graphs) {
		g.layOut()
	}
	for _, g := range s.graphs {
		plan.Graphs = append(plan.Graphs, kernels.MemoryPart{Name: g.name, Bytes: g.size})
		if g.size > largest.size {
			largest = g
		}
	}
	s.arena.size = largest.size
	for _, r := range s.regions {
		if r.size > 0 {
			plan.Parts = append(plan.Parts, kernels.MemoryPart{Name: r.name, Bytes: r.size})
			plan.Device += r.size
		}
	}
	allowance := kernels.MemoryPart{Name: "rest of the process", Bytes: s.info.DriverBytes}
	if s.info.Kind == "cuda" {
		allowance.Name = "driver"
	}
	mapped := kernels.MemoryPart{Name: "mapped weights"}
	for _, r := range s.mapped {
		mapped.Bytes += r.file.Size
	}
	if mapped.Bytes > 0 {
		plan.Parts = append(plan.Parts, mapped)
	}
	plan.Parts = append(plan.Parts, allowance)
	plan.Total = plan.Device + mapped.Bytes + allowance.Bytes

	values := []kernels.MemoryPart{{Name: "kernel scratch", Bytes: largest.scratch}}
	for _, l := range largest.lives() {
		if !slices.ContainsFunc(values, func(v kernels.MemoryPart) bool { return v.Name == l.slot.name }) {
			values = append(values, kernels.MemoryPart{Name: l.slot.name, Bytes: l.slot.size})
		}
	}
	slices.SortStableFunc(values, func(a, b kernels.MemoryPart) int { return cmp.Compare(b.Bytes, a.Bytes) })
	plan.Largest = values[:min(len(values), largestListed)]
	return plan
}

func (p Plan) refusal(limit int64, cause error) *kernels.OutOfMemoryError {
	return &kernels.OutOfMemoryError{Need: p.Total, Limit: limit, Parts: p.Parts, Largest: p.Largest, Err: cause}
}

// MemoryLimit returns the most that a plan may total on a device: what is free there, less a margin
// of 3% for others. If asked is positive, it is the smaller of asked and all that is free.
func MemoryLimit(device kernels.Device, asked int64) (int64, error) {
	memory, err := device.Memory()
	if err != nil {
		return 0, err
	}
	limit := memory.Free - memory.Free/100*3
	if asked > 0 {
		limit = min(asked, memory.Free)
	}
	return limit, nil
}
