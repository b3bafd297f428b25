package kernels

// A Matrix is one example's rows of a float32 tensor, as the Go code of a [Custom] op sees them.
type Matrix struct {
	Data       []float32
	Rows, Cols int
	Stride     int // elements from one row to the next
}

// Row returns the elements of a row.
func (m Matrix) Row(index int) []float32 { return m.Data[index*m.Stride:][:m.Cols:m.Cols] }

// Sequences is a tensor that is cut into examples.
type Sequences struct {
	Values Tensor // float32
	Spans  Spans  // they do not overlap
}

// Custom runs a user's code once for each live example, on that example's rows of In and Out. The code
// must write every element of Out and nothing else. Package nn's Op is the way to use it in a model.
type Custom struct {
	Live    Live // counts examples
	In, Out []Sequences
	// Go serves the CPU and the reference. It is called for several examples at once.
	Go func(in, out []Matrix)
	// CUDA is source code that defines the __device__ function named Function, with a Matrix parameter
	// for each of In and then Out. These are declared before it:
	//
	//	struct Matrix { float *data; int rows, cols, stride; float &operator()(int row, int col) const; };
	//	int thread_index(), thread_count();  // among the threads that share the example
	//
	// The threads of an example may lie in several blocks, so they must not wait for one another.
	CUDA, Function string
	File           string // what the compiler's messages call the source
}

// Name returns "custom".
func (*Custom) Name() string { return "custom" }

// Describe implements [Op].
func (op *Custom) Describe(s *Signature) {
	s.Require(len(op.Out) > 0, "it has no output")
	s.live(&op.Live)
	state := func(name string, list []Sequences, access Access) {
		for i := range list {
			one := &list[i]
			s.Tensor(item(name, i), &one.Values, access, Float32, one.Values.Rows, one.Values.Cols)
			s.spans(item(name, i), &one.Spans, op.Out[0].Spans.Start.Cols)
		}
	}
	if len(op.Out) > 0 {
		state("In", op.In, Reads)
		state("Out", op.Out, Writes)
	}
}
