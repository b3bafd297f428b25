package decode

import "github.com/espalier/espalier/nn"

// A Model can score the next token of a translation.
type Model interface {
	Parameters() *nn.Parameters
	// Next records the encoder on f.Encode and one step of the decoder on f.Step, and returns the
	// decoder's output with the layer that makes logits of it. What becomes of those is up to the search.
	Next(f *Frame) (state nn.Value, logits nn.Linear)
}

// A Frame is what a [Model] records itself on.
type Frame struct {
	Encode *nn.Graph // runs once for a batch
	Source nn.Tokens

	Step               *nn.Graph // runs once for each token, with one row a sentence
	Previous, Position nn.Tokens // the last token written, and its position
	Longest            int       // every position is below this

	session      *nn.Session
	source, past cacheLayout
}

// A cacheLayout says which rows of a cache are written, and which a sentence then sees.
type cacheLayout struct {
	rows, longest     int
	at, start, length nn.Tokens
}

// AttendToSource is [nn.Attend] from queries on Step to keys and values on Encode.
func (f *Frame) AttendToSource(queries, keys, values nn.Value, heads int) nn.Value {
	return f.attend(f.source, queries, keys, values, heads)
}

// AttendToPast is [nn.AttendCausally] on Step: the queries see these keys and those of earlier steps.
func (f *Frame) AttendToPast(queries, keys, values nn.Value, heads int) nn.Value {
	return f.attend(f.past, queries, keys, values, heads)
}

func (f *Frame) attend(layout cacheLayout, queries, keys, values nn.Value, heads int) nn.Value {
	cache := f.session.NewCache(layout.rows, keys.Width())
	cache.Store(keys, values, layout.at)
	return cache.Attend(queries, layout.start, layout.length, layout.longest, heads)
}

// The names of the graphs' inputs.
const (
	inSource       = "source"
	inSourceAt     = "source rows"
	inSourceStart  = "source start"
	inSourceLength = "source length"
	inPrevious     = "previous"
	inPosition     = "position"
	inPastAt       = "past row"
	inPastStart    = "past start"
	inPastLength   = "past length"
)

// stepInputs have one entry for each sentence.
var stepInputs = [...]string{inPrevious, inPosition, inPastAt, inPastStart, inPastLength, inSourceStart, inSourceLength}

// A translation may have up to outputFactor tokens for each of its source's, and outputExtra more.
const outputFactor, outputExtra = 2, 10

func outputLimit(sourceLength int) int { return outputFactor*sourceLength + outputExtra }

func newFrame(session *nn.Session, size batchSize) *Frame {
	source := nn.Extent{Rows: size.tokens, Longest: size.longest}
	encode := session.Graph(nn.GraphOptions{Name: "encode", Capacity: nn.Capacity{
		Examples: size.sentences, Inputs: map[string]nn.Extent{inSource: source, inSourceAt: source},
	}})
	capacity := nn.Capacity{Examples: size.sentences, Inputs: map[string]nn.Extent{}}
	for _, name := range stepInputs {
		capacity.Inputs[name] = nn.Extent{Rows: size.sentences, Longest: 1}
	}
	step := session.Graph(nn.GraphOptions{Name: "decode", Capacity: capacity})
	return &Frame{
		Encode: encode, Source: encode.Tokens(inSource),
		Step: step, Previous: step.Tokens(inPrevious), Position: step.Tokens(inPosition),
		Longest: outputLimit(size.longest), session: session,
		source: cacheLayout{
			size.tokens, size.longest, encode.Tokens(inSourceAt), step.Tokens(inSourceStart), step.Tokens(inSourceLength),
		},
		past: cacheLayout{
			outputFactor*size.tokens + outputExtra*size.sentences, outputLimit(size.longest),
			step.Tokens(inPastAt), step.Tokens(inPastStart), step.Tokens(inPastLength),
		},
	}
}
