package calibrate

import (
	"slices"

	"github.com/espalier/espalier/nn"
)

// BatchTokens is the size of a batch, unless an example is longer. It does not follow the free memory, so neither do the results.
const BatchTokens = 512

// A text is examples in batches.
type text struct {
	batches  [][]nn.Example
	capacity nn.Capacity
	starts   map[string][]int // for each input: the first row of each batch, and then the number of rows
}

func newText(examples []nn.Example) *text {
	t := &text{starts: map[string][]int{}}
	var batch []nn.Example
	used := map[string]int{}
	for _, e := range examples {
		for name, tokens := range e.Tokens {
			if used[name]+len(tokens) > BatchTokens && len(batch) > 0 {
				t.batches, batch, used = append(t.batches, batch), nil, map[string]int{}
			}
		}
		for name, tokens := range e.Tokens {
			used[name] += len(tokens)
		}
		batch = append(batch, e)
	}
	t.batches = append(t.batches, batch)
	for _, batch := range t.batches {
		t.capacity = t.capacity.Cover(batch)
		for name, extent := range (nn.Capacity{}).Cover(batch).Inputs {
			if t.starts[name] == nil {
				t.starts[name] = []int{0}
			}
			t.starts[name] = append(t.starts[name], t.rows(name)+extent.Rows)
		}
	}
	return t
}

// subsampled returns at most so many of the batches, spread evenly.
func (t *text) subsampled(batches int) *text {
	var examples []nn.Example
	count := min(batches, len(t.batches))
	for i := range count {
		examples = append(examples, t.batches[i*len(t.batches)/count]...)
	}
	return newText(examples)
}

func (t *text) rows(input string) int { return t.starts[input][len(t.starts[input])-1] }

// A stream is a row of numbers for each token of one input of a text, on the host. It takes memory once it is used.
type stream struct {
	input  string
	width  int
	starts []int
	values []float32
}

func (t *text) newStream(input string, width int) *stream {
	return &stream{input: input, width: width, starts: t.starts[input]}
}

// like returns a stream of zeros with the same shape.
func (s *stream) like() *stream { return &stream{input: s.input, width: s.width, starts: s.starts} }

func (s *stream) clone() *stream {
	if s == nil {
		return nil
	}
	other := s.like()
	other.values = slices.Clone(s.values)
	return other
}

func (s *stream) all() []float32 {
	if s.values == nil {
		s.values = make([]float32, s.starts[len(s.starts)-1]*s.width)
	}
	return s.values
}

func (s *stream) batch(index int) []float32 {
	return s.all()[s.starts[index]*s.width : s.starts[index+1]*s.width]
}

// A state is what a sublayer reads: the residual stream and, in a decoder, the encoder's result.
type state struct{ x, memory *stream }

func (s state) clone() state { return state{s.x.clone(), s.memory.clone()} }
