package gpu

import (
	"cmp"
	"fmt"
	"math"

	"github.com/espalier/espalier/kernels"
)

// scratchAlignment is the boundary on which each piece of scratch memory starts.
const scratchAlignment = 256

// planners holds the planner of each op, by name.
var planners = map[string]func(*plan, kernels.Op){}

// register installs the planner of an op; each op's file calls it from init. A planner is given
// only ops that pass [kernels.Check], but their tensors may lie in no buffer yet.
func register[Op kernels.Op](planner func(*plan, Op)) {
	var none Op
	planners[none.Name()] = func(p *plan, op kernels.Op) { planner(p, op.(Op)) }
}

// A plan collects the launches of one op, and the scratch memory that they use.
type plan struct {
	chip
	launches     []launch
	scratch      address
	scratchBytes int64
	problem      string // why the launches must not run, if there is a reason
	survey       *survey
	uploads      []upload    // go to the device between the survey and the launches
	again        func(*plan) // see [plan.adapt]
	readsMasks   bool        // the launches depend on the forms of masked weights
	// assumesForms plans as if the weights were packed in the forced variant's form, or in the dense one if none is forced.
	assumesForms bool
}

// An upload is a table that the host has built.
type upload struct {
	to   kernels.Tensor
	data []byte
}

// adapt plans an op whose launches depend on the forms of its weights, or on the variants that may be
// used. The planner is called again when those change, so it must not refer to the op, which the caller
// may have reused. It must reserve the same scratch every time.
func (p *plan) adapt(planner func(*plan)) {
	p.again = planner
	planner(p)
}

// defines are the macros with which a source file is compiled. Each distinct set costs a
// compilation, so they are for what changes registers or unrolling; the rest are arguments.
type defines map[string]int

// dim is the size of a grid or a block. A zero y or z stands for 1.
type dim struct{ x, y, z int }

// A launch is one run of a kernel. It starts when the one before it has ended.
type launch struct {
	source      string // the .cu file
	text        string // its content, if it is not one of ours
	defines     defines
	kernel      string // an extern "C" function
	grid, block dim    // only a grid's x may pass 65,535
	shared      int    // bytes of dynamic shared memory
	arguments   []any  // see [plan.twinOf]
	use         use    // of a matrix product's main kernel
}

// plan checks op and plans it, with its scratch memory at the given address.
func (c chip) plan(op kernels.Op, scratch address) (*plan, error) {
	planner, ok := planners[op.Name()]
	if !ok {
		return nil, fmt.Errorf("the CUDA back end has no op %q", op.Name())
	}
	if err := kernels.Check(op, c.operand); err != nil {
		return nil, err
	}
	p := &plan{chip: c, scratch: scratch}
	planner(p, op)
	return p, nil
}

// add appends a launch, unless its grid is empty.
func (p *plan) add(l launch) {
	if l.grid.x == 0 {
		return
	}
	if l.grid.x > math.MaxInt32 || max(l.grid.y, l.grid.z) > math.MaxUint16 {
		p.refuse("it needs a grid of %v blocks, which is more than a GPU can launch", l.grid)
	}
	twins := make([]any, len(l.arguments))
	for i, argument := range l.arguments {
		twins[i] = p.twinOf(argument)
	}
	l.arguments, l.defines = twins, p.withOwnDefines(l.defines)
	p.launches = append(p.launches, l)
}

// refuse says why the kernels cannot take the op. The first reason is kept.
func (p *plan) refuse(format string, args ...any) {
	if p.problem == "" {
		p.problem = fmt.Sprintf(format, args...)
	}
}

// reserve returns a new piece of scratch memory, of undefined content.
func (p *plan) reserve(bytes int64) address {
	start := p.scratch + address(p.scratchBytes)
	p.scratchBytes += roundUp(bytes, scratchAlignment)
	return start
}

// reserveMatrix is reserve for a matrix with the smallest legal stride.
func (p *plan) reserveMatrix(dtype kernels.DType, rows, cols int) matrix {
	tensor := kernels.NewTensor(dtype, rows, cols)
	view := matrixOf(tensor)
	view.data = p.reserve(tensor.Bytes())
	return view
}

// strideGrid is the grid of a kernel whose threads stride over items of work: a thread for each,
// up to a few times what the chip holds at once.
func (c chip) strideGrid(items int64, threads int) dim {
	const threadsPerMultiprocessor, waves = 2048, 4
	most := ceilDiv(cmp.Or(c.strideThreads, c.multiprocessors*threadsPerMultiprocessor*waves), threads)
	return dim{x: int(min(ceilDiv(items, int64(threads)), int64(most)))}
}

func ceilDiv[T int | int64](n, unit T) T { return (n + unit - 1) / unit }

func roundUp[T int | int64](n, unit T) T { return ceilDiv(n, unit) * unit }

// oneIf is a condition as a define or an int argument.
func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}
