package nn

import (
	"errors"
	"fmt"
	"slices"

	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/nn/internal/store"
)

// Options are the settings of a [Session]. The zero value suits inference.
type Options struct {
	Optimizer Optimizer // without one, there are no gradients
	Clip      float64   // the limit on the gradient's norm; 0 for none
	Seed      uint64    // for starting weights and dropout
	// MemoryLimit bounds the plan's total, in bytes. By default it is what the device has free.
	MemoryLimit int64
	// Debug runs op by op, fills dead memory with NaN, and names the first op with a bad output.
	Debug bool
	// Teacher is the parameters of a second model, for [Graph.Distill]. They are in the plan, but are
	// never trained, pruned or saved.
	Teacher *Parameters
	// Storage says how matrices are held, those of a teacher too. One that it leaves out has masked storage.
	Storage map[*Parameter]Storage
	// Group is the ranks over which [Graph.Reduce] sums gradients. Each then holds only its share of the optimizer's state,
	// so all must make the same updates and the same changes to masks. Planning asks it only for its rank and size.
	Group kernels.Group

	inferenceOnly bool // The weights will be loaded once and never read, so an export's can stay in int8.
}

// A Session is a model's weights on a device, with the programs that use them.
//
// First record every [Graph]; then [Session.Start] plans and allocates all the memory there will
// ever be. The first error in recording sticks, and Plan and Start return it. A Session serves one
// goroutine at a time.
type Session struct {
	target     kernels.Target
	info       kernels.Info
	parameters *Parameters
	options    Options
	err        error

	weights, packed, gradients, moments, masks, small, arena *region
	regions                                                  []*region

	mapped []*region // each a tensor in a file
	holdings

	constants     map[string]constant
	graphs        []*Graph
	plan          *Plan // set once recording has ended
	uninitialised bool  // whether starting weights may have yet to be drawn
	teacherLoaded bool

	noise     learnedNoise
	updater   updater
	fallback  *fallback // in fp16
	scaler    *scaler   // in fp16, with an optimizer
	repacker  repacker
	checksums checksums
	buckets   []bucket  // with a group
	sharding  *sharding // likewise
	// These are for regrowth in kept storage.
	rewirings []*Rewiring
	passes    []*Graph
	launches  []launch // since the last update

	device   kernels.Device // set while running
	programs []kernels.Program
	lastRun  *Graph // whose values the arena holds
}

// A constant is a table that is computed on the host and never changes.
type constant struct {
	tensor kernels.Tensor
	row    func(index int, values []float32)
}

// NewSession prepares a session. It allocates nothing yet, so a target from device.Describe will do
// for planning; to start, the target must be a [kernels.Device].
func NewSession(target kernels.Target, parameters *Parameters, options Options) *Session {
	s := &Session{
		target: target, info: target.Info(), parameters: parameters, options: options, err: parameters.err,
		holdings:  holdings{parts: map[*Parameter]*held{}, owners: map[*slot]*store.Block{}, uses: map[*store.Block]kernels.Use{}},
		constants: map[string]constant{},
	}
	s.weights, s.packed, s.gradients = s.region("weights"), s.region("packed weights"), s.region("gradients")
	s.moments, s.masks = s.region("optimizer state"), s.region("masks")
	s.arena, s.small = s.region("activations"), s.region("tables and figures")
	s.updater.session = s
	s.guardRegions()
	if len(parameters.list) == 0 {
		s.fail(fault.Input("the model has no parameters"))
	}
	s.fail(options.check())
	s.fallback = newFallback(s)
	s.scaler = newScaler(s)
	s.hold(parameters, options.Optimizer != nil, options.inferenceOnly)
	s.holdNoise()
	s.modelBlocks = slices.Clone(s.blocks)
	s.placeGradients()
	s.sharding = newSharding(s)
	if teacher := options.Teacher; teacher == parameters {
		s.fail(fault.Input("the teacher and the student are one model: declare a second, of the teacher's shape"))
	} else if teacher != nil {
		s.fail(teacher.err)
		s.hold(teacher, false, true)
	}
	return s
}

// guardRegions has the starting weights drawn before the host touches them, and marks the session stale when it writes.
func (s *Session) guardRegions() {
	s.weights.isModel, s.masks.isModel = true, true
	s.weights.beforeAccess = func(writes bool) error {
		s.repacker.stale = s.repacker.stale || writes
		return s.draw()
	}
	s.masks.beforeAccess = s.weights.beforeAccess
	s.gradients.beforeAccess = func(writes bool) error {
		if writes {
			s.scaler.outdateRerun()
		}
		return s.sharding.requireWholeGradient()
	}
}

func (s *Session) region(name string) *region {
	for _, r := range s.regions {
		if r.name == name {
			return r
		}
	}
	r := &region{name: name}
	s.regions = append(s.regions, r)
	return r
}

func (s *Session) fail(err error) {
	if s.err == nil {
		s.err = err
	}
}

// Parameters returns the model's parameters.
func (s *Session) Parameters() *Parameters { return s.parameters }

// Reserve plans a tensor that keeps its content from one program to the next, and starts as zeros.
// It counts toward the line of the plan named by purpose. Once the session has started, its Buffer
// can be read and written.
func (s *Session) Reserve(purpose string, dtype kernels.DType, rows, cols int) kernels.Tensor {
	s.requireRecording()
	t := s.region(purpose).place(purpose, kernels.NewTensor(dtype, rows, cols))
	if dtype == kernels.Float16 && s.fallback != nil {
		s.fallback.halves = append(s.fallback.halves, t)
	}
	return t
}

// figures plans a few numbers that the host exchanges with a program.
func (s *Session) figures(dtype kernels.DType, count int) kernels.Tensor {
	return s.Reserve(s.small.name, dtype, 1, count)
}

func (s *Session) requireRecording() {
	if s.plan != nil {
		s.fail(errors.New("the session's memory has been planned: record every graph before Plan or Start"))
	}
}

// Start allocates the planned memory and compiles the graphs. The weights have their starting values,
// which are drawn when they are first needed, so that a load spares the work. If the plan is over the
// limit or the device refuses, it returns a [*kernels.OutOfMemoryError] and holds nothing.
func (s *Session) Start() error {
	device, ok := s.target.(kernels.Device)
	if !ok {
		return errors.New("the session was made for planning only: give NewSession an open device")
	}
	if s.device != nil {
		return errors.New("the session has started already")
	}
	plan, err := s.Plan()
	if err != nil {
		return err
	}
	limit, err := MemoryLimit(device, s.options.MemoryLimit)
	if err != nil {
		return err
	}
	if plan.Total > limit {
		return plan.refusal(limit, nil)
	}
	s.device = device
	if err = s.start(); err == nil {
		return nil
	}
	if refused := new(kernels.OutOfMemoryError); errors.As(err, &refused) {
		var held int64
		for _, r := range s.regions {
			if r.buffer != nil {
				held += r.size
			}
		}
		err = plan.refusal(min(limit, held+refused.Limit), refused.Err)
	}
	return errors.Join(err, s.Close())
}

func (s *Session) start() error {
	for _, r := range s.regions {
		if r.size == 0 {
			continue
		}
		buffer, err := s.device.Alloc(r.size)
		if err != nil {
			return err
		}
		r.buffer = buffer
	}
	for _, r := range s.mapped {
		buffer, err := s.device.Map(r.file.File, r.file.Offset, r.file.Size)
		if err != nil {
			return err
		}
		r.buffer = buffer
	}
	// Touching every page now makes a system that overcommits fail before step 1, not hours in.
	if err := s.clear(s.regions...); err != nil {
		return err
	}
	for _, g := range s.allGraphs() {
		if err := g.compile(); err != nil {
			return fmt.Errorf("compiling %s: %w", g.name, err)
		}
	}
	if err := errors.Join(s.scaler.compileRerun(), s.scaler.write(firstScaling, false)); err != nil {
		return err
	}
	if s.options.Group != nil {
		// Ranks compare checksums at each prune, by when the device may have no room for the program.
		if err := s.checksums.compile(s); err != nil {
			return err
		}
	}
	s.sharding.setScattered(false)
	s.sharding.setZeroMoments(true)
	return s.initialize()
}

func (s *Session) allGraphs() []*Graph { return slices.Concat(s.graphs, s.passes) }

// clear zeroes whole regions.
func (s *Session) clear(regions ...*region) error {
	var ops []kernels.Op
	for _, r := range regions {
		if r.size > 0 {
			ops = append(ops, &kernels.Fill{Out: r.bytes(0, r.size)})
		}
	}
	return s.runOnce(ops...)
}

// runOnce runs ops that need no scratch.
func (s *Session) runOnce(ops ...kernels.Op) error {
	if len(ops) == 0 {
		return nil
	}
	program, err := s.device.Compile(ops, kernels.Tensor{})
	if err != nil {
		return err
	}
	return errors.Join(program.Run(), s.device.Wait(), program.Close())
}

// running returns what stands in the way of using the device.
func (s *Session) running() error {
	if s.err == nil && s.device == nil {
		return errNotRunning
	}
	return s.err
}

// Close frees the session's memory and programs, but leaves the device open.
func (s *Session) Close() error {
	if s.device == nil {
		return nil
	}
	errs := []error{s.device.Wait()}
	for _, program := range s.programs {
		errs = append(errs, program.Close())
	}
	for _, r := range slices.Concat(s.regions, s.mapped) {
		if r.buffer != nil {
			errs = append(errs, r.buffer.Close())
			r.buffer = nil
		}
	}
	s.device, s.programs, s.lastRun, s.checksums.program = nil, nil, nil, nil
	for _, g := range s.allGraphs() {
		g.compiled, g.spare = compiled{}, compiled{}
	}
	if s.fallback != nil {
		s.fallback.active = kernels.FP16
	}
	return errors.Join(errs...)
}
