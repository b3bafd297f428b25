package decode

import "github.com/espalier/espalier/nn"

// A Model can score the next token of a text.
//
// A translation model that frames its texts with other tokens than 2 and 3 also has the method
// Ends() (begin, end int32).
type Model interface {
	Parameters() *nn.Parameters
	// Next records one step of the decoder on f.Step and, in a translation model, the encoder on f.Encode. It returns
	// the decoder's output with the layer that makes logits of it. What becomes of those is up to the search.
	Next(f *Frame) (state nn.Value, logits nn.Linear)
}

// A Frame is what a [Model] records itself on.
type Frame struct {
	Encode *nn.Graph // runs once for a batch; nil in a [Generator]
	Source nn.Tokens

	Step               *nn.Graph // runs once for each token, with one row a hypothesis, or for several tokens of a prompt
	Previous, Position nn.Tokens // the last token written, and its position
	Longest            int       // every position is below this

	session      *nn.Session
	source, past cacheLayout
	rows         int  // the most that a step has
	recurrent    bool // whether the model carries a state, and so must read a token at a time
}

// A cacheLayout says which rows of a cache are written, and which a sentence then sees.
type cacheLayout struct {
	rows, longest     int
	at, start, length nn.Tokens
	branch            func(nn.Cache) // records the copies that come before a step, if there are any
	// caches has one for each call of attend. A frame that starts with another's shares their content.
	caches []nn.Cache
	used   int
}

// SelfAttention applies causal attention on Step: the queries see these keys and those of earlier steps.
func (f *Frame) SelfAttention(attention nn.Attention, queries, keys, values nn.Value) nn.Value {
	return f.attend(&f.past, attention, queries, keys, values)
}

// CrossAttention applies attention from queries on Step to keys and values on Encode.
func (f *Frame) CrossAttention(attention nn.Attention, queries, keys, values nn.Value) nn.Value {
	return f.attend(&f.source, attention, queries, keys, values)
}

// AttendToSource is [Frame.CrossAttention] in the form of [nn.Attend].
func (f *Frame) AttendToSource(queries, keys, values nn.Value, heads int) nn.Value {
	return f.CrossAttention(nn.Attention{Heads: heads}, queries, keys, values)
}

func (f *Frame) attend(layout *cacheLayout, attention nn.Attention, queries, keys, values nn.Value) nn.Value {
	if layout.used == len(layout.caches) {
		layout.caches = append(layout.caches, f.session.NewCache(layout.rows, keys.Width()))
	}
	cache := layout.caches[layout.used]
	layout.used++
	if layout.branch != nil {
		layout.branch(cache)
	}
	cache.Store(keys, values, layout.at)
	return cache.Attend(attention, queries, layout.start, layout.length, layout.longest)
}

// The names of the graphs' inputs.
const (
	inSource       = "source"
	inSourceAt     = "source rows"
	inSourceStart  = "source start"
	inSourceLength = "source length"
	inPrevious     = "previous"
	// inParent is the row from which a hypothesis comes: its sentence's example in Encode at the first step, and
	// afterwards a row of the step before. inParentOrZeros names a row of zeros at the first step.
	inParent        = "parent"
	inParentOrZeros = "parent or zeros"
	inPosition      = "position"
	inPastAt        = "past row"
	inPastStart     = "past start"
	inPastLength    = "past length"
	inCopyFrom      = "copy from"
	inCopyTo        = "copy to"
	inCopyLength    = "copy length"
)

// stepInputs are those of Step.
var stepInputs = [...]string{
	inPrevious, inParent, inParentOrZeros, inPosition, inPastAt, inPastStart, inPastLength, inSourceStart, inSourceLength,
	inCopyFrom, inCopyTo, inCopyLength,
}

// newFrame has a step of so many hypotheses, each of which reads up to tokens at once, and a cache of the past with
// the given rows, of which one hypothesis takes up to longest.
func newFrame(session *nn.Session, name string, hypotheses, tokens, rows, longest int) *Frame {
	capacity := nn.Capacity{Examples: hypotheses, Inputs: map[string]nn.Extent{}}
	for _, name := range stepInputs {
		capacity.Inputs[name] = nn.Extent{Rows: hypotheses, Longest: 1}
	}
	for _, name := range []string{inPrevious, inPosition, inPastAt} {
		capacity.Inputs[name] = nn.Extent{Rows: hypotheses * tokens, Longest: tokens}
	}
	step := session.Graph(nn.GraphOptions{Name: name, Capacity: capacity})
	return &Frame{
		Step: step, Previous: step.Tokens(inPrevious), Position: step.Tokens(inPosition), Longest: longest,
		session: session, rows: hypotheses,
		past: cacheLayout{
			rows: rows, longest: longest, at: step.Tokens(inPastAt), start: step.Tokens(inPastStart), length: step.Tokens(inPastLength),
		},
	}
}

// newTranslationFrame adds an encoder, and lets hypotheses branch.
func newTranslationFrame(session *nn.Session, size batchSize) *Frame {
	source := nn.Extent{Rows: size.tokens, Longest: size.longest}
	encode := session.Graph(nn.GraphOptions{Name: "encode", Capacity: nn.Capacity{
		Examples: size.sentences, Inputs: map[string]nn.Extent{inSource: source, inSourceAt: source},
	}})
	f := newFrame(session, "decode", size.hypotheses(), 1, size.pastRows(), size.longestOutput())
	f.Encode, f.Source = encode, encode.Tokens(inSource)
	f.source = cacheLayout{
		rows: size.tokens, longest: size.longest,
		at: encode.Tokens(inSourceAt), start: f.Step.Tokens(inSourceStart), length: f.Step.Tokens(inSourceLength),
	}
	if size.beam > 1 {
		from, to, length := f.Step.Tokens(inCopyFrom), f.Step.Tokens(inCopyTo), f.Step.Tokens(inCopyLength)
		f.past.branch = func(cache nn.Cache) { cache.Copy(from, to, length) }
	}
	return f
}
