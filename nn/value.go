package nn

import (
	"errors"
	"fmt"
	"slices"

	"gorgonia.org/tensor"

	"github.com/espalier/espalier/internal/element"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/nn/internal/store"
)

// A Value is a matrix that a graph will compute: a row for each token of the batch, or for each
// example. It has no numbers while the graph is being recorded; [Value.Output] makes them readable after
// a run.
type Value struct{ *node }

type node struct {
	rows   *rows
	tensor kernels.Tensor
	// trained is whether the value depends on a parameter, and so needs a gradient.
	trained    bool
	grad       kernels.Tensor // of the same type as tensor
	hasGrad    bool           // whether grad has been written
	gradIsView bool           // grad is columns of a wider tensor, and must be written there
	// rectified marks the output of a ReLU. A product that consumes it can gate its own part of the
	// gradient at no cost; ungated is set once any other part has arrived.
	rectified, ungated bool
}

// Width returns the number of columns.
func (v Value) Width() int {
	if v.node == nil {
		return 0
	}
	return v.tensor.Cols
}

func isTrained(v Value) bool { return v.trained }

// temporary plans a tensor with these rows.
func (r *rows) temporary(name string, dtype kernels.DType, cols int) kernels.Tensor {
	t := r.graph.Temporary(name, dtype, r.Rows, cols)
	slotOf(t).rows = r
	return t
}

// value plans the result of an op.
func (r *rows) value(name string, dtype kernels.DType, cols int, trained bool) Value {
	return Value{&node{rows: r, tensor: r.temporary(name, dtype, cols), trained: trained}}
}

// operand returns v in the type that matrix products and attention read.
func (v Value) operand() Value { return v.as(v.rows.graph.session.info.Operand) }

// An Output is a value that can be read after its graph has run.
type Output struct {
	rows   *rows
	tensor kernels.Tensor
}

// Output keeps v to the end of the graph's program, so that it can be read.
func (v Value) Output() Output {
	if standIn, failed := refused("output", v); failed {
		return Output{rows: standIn.rows}
	}
	v.rows.graph.session.requireRecording()
	v.checkRange()
	slotOf(v.tensor).pinned = true
	return Output{v.rows, v.tensor}
}

// Read returns the value for the last batch: float32 [rows, width], or for the result of [Linear.ArgMax]
// int32 [rows]. The batch must have run unsplit, and no other graph of the session since.
func (o Output) Read() (*tensor.Dense, error) {
	t, err := o.live()
	if err != nil {
		return nil, err
	}
	if t.DType == kernels.Int32 {
		return readIndexes(o.tensor, o.rows.count)
	}
	return readDense(t, []int{t.Rows, t.Cols})
}

// Floats is Read for a caller that reads at every token. It returns the rows end to end, in the memory of buffer if
// that is large enough.
func (o Output) Floats(buffer []float32) ([]float32, error) {
	t, err := o.live()
	if err != nil {
		return nil, err
	}
	if t.DType == kernels.Int32 {
		return nil, errors.New("the output holds indexes: use Output.Read")
	}
	values := slices.Grow(buffer[:0], t.Rows*t.Cols)[:t.Rows*t.Cols]
	if t.DType == kernels.Float32 && t.Stride == t.Cols {
		return values, t.Buffer.Read(t.Offset, element.Bytes(values))
	}
	return values, store.ReadRows(t, func(index int, row []byte) error {
		store.FileTypes[t.DType].Decode(values[index*t.Cols:][:t.Cols], row)
		return nil
	})
}

// live returns the rows that the last batch left.
func (o Output) live() (none kernels.Tensor, _ error) {
	if o.rows == nil {
		return none, errors.New("the zero Output cannot be read: make one with Value.Output")
	}
	g := o.rows.graph
	if err := g.session.running(); err != nil {
		return none, err
	}
	if g.session.lastRun != g {
		return none, errors.New("an output can be read only straight after its graph has run, as graphs share memory")
	}
	if g.microBatches != 1 {
		return none, fmt.Errorf("outputs can be read only for a batch that runs in one part, and the last took %d", g.microBatches)
	}
	return g.session.fallback.typed(o.tensor).RowRange(0, o.rows.count), nil
}
