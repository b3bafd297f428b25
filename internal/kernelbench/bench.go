package kernelbench

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/espalier/espalier/kernels"
)

// Some ops wear their data down from run to run, so runs are few. Products and attention do not, and on the
// CPU a short one needs many to outlast the waking of the threads.
const mostRuns, mostShortRuns = 25, 2000

// A gpu is what the CUDA back end offers beyond [kernels.Device].
type gpu interface {
	// TimeProgram and TimeCuBLAS time runs with events, each with a cold L2 cache.
	TimeProgram(program kernels.Program, runs int) ([]time.Duration, error)
	TimeCuBLAS(product kernels.Op, denseWeights kernels.Tensor, runs int) ([]time.Duration, error)
	// FindCuBLAS loads the library and returns its name.
	FindCuBLAS() (string, error)
	// Variants names the ways to compute a product, and Force has later programs take one; "" ends that.
	Variants() []string
	Force(variant string) error
}

// Limits are the best rates that were measured on a device, on work that is large and plain.
type Limits struct {
	Flops     float64 `json:"flops_per_second"` // of a dense product
	FlopsFrom string  `json:"flops_from"`       // "espalier" or "cuBLAS", whichever was faster
	Bytes     float64 `json:"bytes_per_second"` // of a copy, reading and writing together
}

// A Timing is the median time of one kernel.
type Timing struct {
	Kernel  string  `json:"kernel"`
	Seconds float64 `json:"seconds,omitempty"`
}

// A Result has no times or shares if it comes from a rehearsal.
type Result struct {
	Case
	Timing
	Flops float64 `json:"flops,omitempty"` // as if nothing were pruned
	Bytes float64 `json:"bytes"`           // the fewest that must be moved
	// Share is the least time that the limits allow, over the time taken. MemoryShare heeds only the
	// limit on bytes. Work that fits in a CPU's cache can pass 1.
	Share         float64  `json:"share,omitempty"`
	MemoryShare   float64  `json:"memory_share,omitempty"`
	CuBLASSeconds float64  `json:"cublas_seconds,omitempty"` // of the dense product
	Variants      []Timing `json:"variants,omitempty"`       // all that could have served, the fastest first
}

// Better returns a variant that beat the chosen kernel by more than timings vary, if there is one.
func (r Result) Better() (Timing, bool) {
	const margin = 1.05
	if len(r.Variants) == 0 || r.Variants[0].Kernel == r.Kernel || margin*r.Variants[0].Seconds >= r.Seconds {
		return Timing{}, false
	}
	return r.Variants[0], true
}

// A Bench times cases on a device.
type Bench struct {
	Limits   Limits `json:"limits,omitzero"`
	CuBLAS   string `json:"cublas,omitempty"`    // the library in use
	NoCuBLAS string `json:"no_cublas,omitempty"` // why a GPU has none
	// Rehearsal means that each kernel is launched once, and nothing is timed.
	Rehearsal bool `json:"rehearsal,omitempty"`

	dev kernels.Device
	gpu gpu // nil for other devices
}

// New measures the limits of a device, which must be a [kernels.Profiler].
func New(dev kernels.Device, rehearsal bool) (*Bench, error) {
	if wrapper, ok := dev.(interface{ Unwrap() kernels.Device }); ok {
		dev = wrapper.Unwrap()
	}
	b := &Bench{dev: dev, Rehearsal: rehearsal}
	side, copied := 2048, 8192
	if b.gpu, _ = dev.(gpu); b.gpu != nil {
		side, copied = 8192, 12288
		var err error
		if b.CuBLAS, err = b.gpu.FindCuBLAS(); err != nil {
			b.NoCuBLAS = err.Error()
		}
	}
	if rehearsal {
		side, copied = 128, 128
	}
	product, err := b.Measure(Products("limit", side, side, side, Mask{})[0], false)
	if err != nil {
		return nil, err
	}
	copying, err := b.Measure(Case{Name: "copy/limit", Build: func(r *Rig) Work {
		op := &kernels.Copy{X: r.floats(copied/2, copied), Out: r.blank(kernels.Float32, copied/2, copied)}
		return Work{Op: op, bytes: size(op.X, op.Out)}
	}}, false)
	if err != nil || rehearsal {
		return b, err
	}
	b.Limits = Limits{product.Flops / product.Seconds, "espalier", copying.Bytes / copying.Seconds}
	if seconds := product.CuBLASSeconds; seconds > 0 && seconds < product.Seconds {
		b.Limits.Flops, b.Limits.FlopsFrom = product.Flops/seconds, "cuBLAS"
	}
	return b, nil
}

// Measure times a case. On a GPU it times a product in cuBLAS too, and in each variant if asked.
func (b *Bench) Measure(c Case, variants bool) (result Result, err error) {
	rig := NewRig(b.dev)
	defer func() {
		if err = errors.Join(err, rig.Close()); err != nil {
			err = fmt.Errorf("%s: %w", c.Name, err)
		}
	}()
	work := c.Build(rig)
	result = Result{Case: c, Flops: work.flops, Bytes: work.bytes}
	if result.Timing, err = b.time(rig, work, ""); err != nil {
		return result, err
	}
	if b.Limits.Flops > 0 {
		result.MemoryShare = work.bytes / b.Limits.Bytes / result.Seconds
		result.Share = max(result.MemoryShare, work.needed*work.flops/b.Limits.Flops/result.Seconds)
	}
	if b.gpu == nil || c.Out == 0 {
		return result, nil
	}
	if b.CuBLAS != "" {
		dense := rig.operands(c.Out, c.In)
		if rig.err != nil {
			return result, rig.err
		}
		result.CuBLASSeconds, err = b.median(mostRuns, func(runs int) ([]time.Duration, error) { return b.gpu.TimeCuBLAS(work.Op, dense, runs) })
	}
	if variants && err == nil {
		result.Variants, err = b.timeVariants(rig, work)
	}
	return result, err
}

func (b *Bench) timeVariants(rig *Rig, work Work) (timings []Timing, err error) {
	defer func() { err = errors.Join(err, b.gpu.Force("")) }()
	for _, variant := range b.gpu.Variants() {
		if err := b.gpu.Force(variant); err != nil {
			return nil, err
		}
		timing, err := b.time(rig, work, variant)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", variant, err)
		}
		if timing.Kernel != "" {
			timings = append(timings, timing)
		}
	}
	slices.SortStableFunc(timings, func(a, b Timing) int { return cmp.Compare(a.Seconds, b.Seconds) })
	return timings, nil
}

// time returns the zero Timing if a variant is wanted that does not suit the work, and left it to another.
func (b *Bench) time(rig *Rig, work Work, wanted string) (timing Timing, err error) {
	program, err := rig.Compile(work)
	if err != nil {
		return timing, err
	}
	profiler := b.dev.(kernels.Profiler)
	profiler.StartProfile()
	err = program.Run()
	for _, line := range profiler.StopProfile() {
		timing.Kernel = line.Kernel
	}
	if variant, _, _ := strings.Cut(timing.Kernel, " "); err != nil || wanted != "" && variant != wanted {
		return Timing{}, err
	}
	most := mostRuns
	if b.gpu == nil && work.flops > 0 {
		most = mostShortRuns
	}
	timing.Seconds, err = b.median(most, func(runs int) (times []time.Duration, err error) {
		if b.gpu != nil {
			return b.gpu.TimeProgram(program, runs)
		}
		for i := 0; i < runs && err == nil; i++ {
			start := time.Now()
			err = errors.Join(program.Run(), b.dev.Wait())
			times = append(times, time.Since(start))
		}
		return times, err
	})
	return timing, err
}

// median warms up, and then times as many runs as fit in a budget.
func (b *Bench) median(most int, measure func(runs int) ([]time.Duration, error)) (float64, error) {
	const budget, fewest = 100 * time.Millisecond, 3
	times, err := measure(1)
	if err != nil || b.Rehearsal {
		return 0, err
	}
	// A library's first call may load code, and then says nothing of the later ones.
	if times[0] > budget/mostRuns && b.gpu != nil {
		if times, err = measure(1); err != nil {
			return 0, err
		}
	}
	if times, err = measure(min(max(int(budget/max(times[0], 1)), fewest), most)); err != nil {
		return 0, err
	}
	slices.Sort(times)
	return max(times[len(times)/2], 1).Seconds(), nil
}
