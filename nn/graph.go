package nn

import (
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"strings"

	"github.com/espalier/espalier/kernels"
)

// GraphOptions are the settings of a [Graph].
type GraphOptions struct {
	Name     string // for messages and memory tables
	Capacity Capacity
	Training bool // turns dropout and noise on
	// Recompute saves memory: the values inside each [Graph.Layer] are computed again for the
	// backward pass, rather than kept.
	Recompute bool
	// WholeGradients computes the gradients of pruned weights too, as regrowth needs in masked storage.
	// They have no part in an update.
	WholeGradients bool
}

// A Graph is a program that is recorded once, by running model code on it, and replayed for each
// batch. Recording computes nothing, and the first error sticks, so model code checks none.
type Graph struct {
	session *Session
	name    string
	options GraphOptions

	steps    []step
	backward []func()        // records each op's gradient; run in reverse
	replaced map[*slot]*slot // values that have been computed again, and their new slots
	layer    string
	sites    uint32
	inputs   inputs
	samples  samples
	loss     *Loss
	teacher  *teacher
	trace    *Trace // while one is being taken

	scratch, size int64 // bytes of the arena, once planned
	writesModel   bool  // whether it writes weights or masks
	learns        bool  // whether it computes gradients
	edits         []edit
	source        *Graph // in a pass of a [Rewiring], the graph that it derives from
	compiled
	microBatches int // of its last batch

	// These are for fp16.
	spare           compiled // at the precision that is not in use
	differentiating bool     // whether the backward pass is being recorded
	usesGradients   bool     // whether an op outside a backward pass reads or writes gradients
	checked         bool     // whether it reports an overflow at once, and is then run again
	backups         []backup
}

// compiled is a graph's programs.
type compiled struct {
	program    kernels.Program
	withUpdate kernels.Program   // program and then the session's update, for a graph that learns
	pieces     []kernels.Program // program, cut at the end of each bucket; some may be nil
}

// A step is a recorded op, and where it came from.
type step struct {
	op       kernels.Op
	operands []kernels.Operand // which point into op
	layer    string
}

// Graph starts a new program. All the graphs of a session share one arena, which is as large as the
// largest needs.
func (s *Session) Graph(options GraphOptions) *Graph {
	s.requireRecording()
	g := &Graph{session: s, name: options.Name, options: options, replaced: map[*slot]*slot{}}
	if g.name == "" {
		g.name = fmt.Sprintf("graph %d", len(s.graphs)+1)
	}
	g.inputs.init(g)
	s.graphs = append(s.graphs, g)
	return g
}

// Err returns the first error in recording this or another graph of the session.
func (g *Graph) Err() error { return g.session.err }

// Temporary plans a tensor for ops given to [Graph.Record]. It takes room in the arena only from the
// first op that uses it to the last.
func (g *Graph) Temporary(name string, dtype kernels.DType, rows, cols int) kernels.Tensor {
	if g.layer != "" {
		name = g.layer + ": " + name
	}
	t := kernels.NewTensor(dtype, rows, cols)
	return t.At(&slot{name: name, region: g.session.arena, size: t.Bytes(), graph: g}, 0)
}

// Record appends an op, on tensors from [Graph.Temporary], [Session.Reserve] and [Session.State].
// It has no gradient. The graph keeps op, which the caller must not change.
func (g *Graph) Record(op kernels.Op) {
	for _, o := range kernels.Operands(op) {
		if b := g.session.owners[slotOf(*o.Tensor)]; b != nil && o.Access&kernels.Writes != 0 && o.Tensor.DType == kernels.Bit && b.Storage() == kernels.Kept {
			g.failf(op.Name(), "%s is the mask of a matrix in kept storage: change the one that EditMask returns", o.Name)
		}
	}
	if g.session.fallback != nil {
		g.checkInputs(op)
	}
	if g.session.scaler != nil && !g.differentiating {
		g.recordUnscaled(op)
	} else {
		g.record(op)
	}
}

// record appends an op as it is.
func (g *Graph) record(op kernels.Op) {
	s := g.session
	s.requireRecording()
	if shape := new(kernels.ShapeError); errors.As(kernels.Check(op, s.info.Operand), &shape) {
		g.failf(shape.Op, "%s", shape.Problem)
	}
	operands := kernels.Operands(op)
	for _, operand := range operands {
		at := slotOf(*operand.Tensor)
		if at == nil || at.graph != nil && at.graph != g {
			g.failf(op.Name(), "%s belongs to another graph, or to none", operand.Name)
			return
		}
		if again := g.replaced[at]; again != nil {
			operand.Tensor.Buffer = again
		}
		if operand.Access&kernels.Writes != 0 && at.region.isModel {
			g.writesModel = true
		}
	}
	g.steps = append(g.steps, step{op, operands, g.layer})
}

// failf reports a mistake in the model's code, at the line that called into this package.
func (g *Graph) failf(op, format string, args ...any) {
	err := &kernels.ShapeError{Op: op, Problem: fmt.Sprintf(format, args...)}
	err.File, err.Line = caller()
	g.session.fail(err)
}

func caller() (file string, line int) {
	own := reflect.TypeFor[Graph]().PkgPath() + "."
	counters := make([]uintptr, 32)
	frames := runtime.CallersFrames(counters[:runtime.Callers(2, counters)])
	for {
		frame, more := frames.Next()
		if !more || !strings.HasPrefix(frame.Function, own) {
			return frame.File, frame.Line
		}
	}
}
