package nn

import (
	"slices"

	"github.com/espalier/espalier/kernels"
)

// An Op is a layer whose arithmetic its user writes: in Go for the CPU, and in CUDA C++ for a GPU. It runs
// in planned memory, and on a GPU inside the step's graph.
//
// Its code is given one example at a time, as float32 matrices. It must write every element of its
// outputs, and give the same results for the same inputs, as it may be run again to save memory.
type Op struct {
	Name        string // for messages and memory tables
	InputWidths []int
	Width       int // of the result, which has the rows of the first input

	// Forward has the inputs in in, and the result in out. Backward has the inputs, the result and the
	// result's gradient in in, and the gradient of each input in out. Both are called for several examples
	// at once. Backward is needed only if a gradient has to pass.
	Forward, Backward func(in, out []kernels.Matrix)
	// CUDA defines the __device__ functions forward and backward, with a Matrix parameter for each of in
	// and then out. [kernels.Custom] says what they may use.
	CUDA string
}

// Apply returns the op's result. Each input after the first has the same rows as that, or else one for each
// example, as [Graph.Parameter] has.
func (op Op) Apply(first Value, rest ...Value) Value {
	inputs := append([]Value{first}, rest...)
	if standIn, failed := refused(op.Name, arguments(inputs)...); failed {
		return standIn
	}
	g := first.rows.graph
	op.check(g, inputs)
	if g.Err() != nil {
		return g.standIn()
	}
	outer := g.layer
	g.layer = within(outer, op.Name)
	defer func() { g.layer = outer }()

	var in []kernels.Sequences
	for i := range inputs {
		inputs[i].checkRange()
		inputs[i] = inputs[i].as(kernels.Float32)
		in = append(in, inputs[i].cut(inputs[i].tensor))
	}
	y := first.rows.value("result", kernels.Float32, op.Width, slices.ContainsFunc(inputs, isTrained))
	op.record(g, "forward", op.Forward, in, []kernels.Sequences{y.cut(y.tensor)})

	file, line := caller()
	g.onBackward(y, func(grad kernels.Tensor) {
		if op.Backward == nil && g.session.info.Kind != "cuda" {
			problem := "a gradient has to pass, but it has no Backward: write one, or use StopGradient"
			g.session.fail(&kernels.ShapeError{Op: op.Name, Problem: problem, File: file, Line: line})
		}
		out, finish := make([]kernels.Sequences, len(inputs)), make([]func(), len(inputs))
		for i, x := range inputs {
			var part kernels.Tensor
			part, finish[i] = x.overwritten()
			out[i] = x.cut(part)
		}
		op.record(g, "backward", op.Backward, append(in, y.cut(y.tensor), y.cut(grad)), out)
		for _, done := range finish {
			done()
		}
	})
	return y
}

func (op Op) check(g *Graph, inputs []Value) {
	switch onGPU := g.session.info.Kind == "cuda"; {
	case onGPU && op.CUDA == "":
		g.failf(op.Name, "it has no CUDA code, which a GPU needs")
	case !onGPU && op.Forward == nil:
		g.failf(op.Name, "it has no Forward, which the CPU needs")
	case op.Width < 1:
		g.failf(op.Name, "its Width is %d, but must be positive", op.Width)
	case len(inputs) != len(op.InputWidths):
		g.failf(op.Name, "it was given %d inputs, but its InputWidths are %v", len(inputs), op.InputWidths)
	default:
		for i, x := range inputs {
			if x.Width() != op.InputWidths[i] {
				g.failf(op.Name, "input %d is %v, but must be [%d, %d]", i, x.tensor, x.rows.Rows, op.InputWidths[i])
			}
			if x.rows.name != perExample {
				pairRows(op.Name, op.Name, inputs[0], x)
			}
		}
	}
}

func (op Op) record(g *Graph, function string, code func(in, out []kernels.Matrix), in, out []kernels.Sequences) {
	g.Record(&kernels.Custom{
		Live: g.inputs.liveExamples(), In: slices.Clone(in), Out: out,
		Go: code, CUDA: op.CUDA, Function: function, File: op.Name + ".cu",
	})
}

// cut divides t, which has n's rows, into examples.
func (n *node) cut(t kernels.Tensor) kernels.Sequences {
	return kernels.Sequences{Values: t, Spans: n.rows.sequences()}
}
