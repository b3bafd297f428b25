package decode

import (
	"cmp"
	"context"
	"iter"
	"math"
	"slices"

	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/nn"
	"github.com/espalier/espalier/nn/family"
)

const (
	promptRows    = 128 // the tokens of a prompt that are read at once
	mostSequences = 1024
)

// GeneratorOptions are the settings of a [Generator].
type GeneratorOptions struct {
	// Context is how many tokens the cache holds of a text, by default all that a model of one of espalier's families can read.
	Context int
	// Sequences is how many texts [Generator.GenerateAll] continues at once; by default one. Each has a cache of its own.
	Sequences   int
	MemoryLimit int64 // as in [nn.Options]
}

// A Generator holds a language model's weights on a device, with a cache of keys and values. It serves one
// goroutine at a time.
type Generator struct {
	session      *nn.Session
	context      int
	prompt, step *Frame // The first only fills the cache. It is nil if the model must read a token at a time.
	promptRows   int
	output       nn.Output
	logits       []float32 // of the last step
	sequences    []*sequence
}

// A sequence is a range of the cache, and the text that is using it.
type sequence struct {
	start  int     // its first row of the cache
	cached []int32 // the tokens whose keys and values the cache holds
	row    int     // in the last step, which is where a recurrent model has left its state

	window  []int32 // the tokens that are to be continued
	prompt  int
	sampler *sampler
}

// NewGenerator loads the weights of model onto the device. The caller must close the result.
func NewGenerator(device kernels.Device, model Model, weights nn.Weights, options GeneratorOptions) (*Generator, error) {
	g, count := &Generator{context: options.Context}, cmp.Or(options.Sequences, 1)
	if known, ok := model.(family.Model); ok && g.context == 0 {
		g.context = known.Shape().Context
	}
	if g.context < 1 {
		return nil, fault.Input("the generator's context is %d tokens: set it to the most that the model reads", g.context)
	}
	if most := min(mostSequences, math.MaxInt32/g.context); count < 1 || count > most {
		return nil, fault.Input("the generator is to continue %d texts at once, but can take 1 to %d", count, most)
	}
	var err error
	g.session, err = nn.StartLargest(device, model.Parameters(), weights, nn.Options{MemoryLimit: options.MemoryLimit},
		min(promptRows, g.context), 1, func(session *nn.Session, rows int) {
			g.recordStep(session, model, count)
			g.recordPrompt(session, model, rows)
		})
	if err != nil {
		return nil, err
	}
	return g, nil
}

// recordStep records the graph that reads one token of each of so many sequences.
func (g *Generator) recordStep(session *nn.Session, model Model, sequences int) {
	g.sequences = make([]*sequence, sequences)
	for i := range g.sequences {
		g.sequences[i] = &sequence{start: i * g.context}
	}
	g.step = newFrame(session, "next token", sequences, 1, sequences*g.context, g.context)
	state, logits := model.Next(g.step)
	g.output = logits.Apply(state).Output()
}

// recordPrompt records the graph that reads so many tokens of one sequence at once, if the model allows that.
func (g *Generator) recordPrompt(session *nn.Session, model Model, rows int) {
	if !g.step.recurrent && len(g.step.past.caches) > 0 {
		g.prompt, g.promptRows = newFrame(session, "prompt", 1, rows, g.step.past.rows, g.context), rows
		g.prompt.past.caches = g.step.past.caches
		model.Next(g.prompt)
	}
}

// read runs a frame on the next few tokens that each sequence has not cached.
func (g *Generator) read(frame *Frame, batch []*sequence, count int) error {
	examples := make([]nn.Example, len(batch))
	for i, s := range batch {
		first, positions, rows, parent := len(s.cached), make([]int32, count), make([]int32, count), s.row
		for i := range positions {
			positions[i], rows[i] = int32(first+i), int32(s.start+first+i)
		}
		if first == 0 {
			parent = frame.rows
		}
		examples[i].Tokens = map[string][]int32{
			inPrevious: s.window[first:][:count], inPosition: positions, inPastAt: rows,
			inPastStart: {int32(s.start)}, inPastLength: {int32(first + count)}, inParentOrZeros: {int32(parent)},
		}
	}
	if err := frame.Step.Run(examples); err != nil {
		return err
	}
	for i, s := range batch {
		s.cached, s.row = append(s.cached, s.window[len(s.cached):][:count]...), i
	}
	return nil
}

// rewind forgets what the cache holds that the window does not start with, and the window's last token.
func (g *Generator) rewind(s *sequence) {
	known := 0
	for known < min(len(s.window)-1, len(s.cached)) && s.cached[known] == s.window[known] {
		known++
	}
	if g.step.recurrent && known < len(s.cached) {
		known = 0 // A state cannot be wound back.
	}
	s.cached = s.cached[:known]
}

// advance makes one step for all the sequences, after it has read as much before that step as the model allows. Those that
// have then cached their whole window have logits.
func (g *Generator) advance(ctx context.Context, batch []*sequence) (err error) {
	for i, s := range batch {
		if len(s.window) < 1 || len(s.window) > g.context {
			return fault.Input("there are %d tokens, but the model reads 1 to %d", len(s.window), g.context)
		}
		g.rewind(s)
		for g.prompt != nil && len(s.cached) < len(s.window)-1 {
			if err := cmp.Or(ctx.Err(), g.read(g.prompt, batch[i:i+1], min(g.promptRows, len(s.window)-1-len(s.cached)))); err != nil {
				return err
			}
		}
	}
	if err := cmp.Or(ctx.Err(), g.read(g.step, batch, 1)); err != nil {
		return err
	}
	if g.step.recurrent { // The step has overwritten the states of the others.
		for _, s := range g.sequences {
			if !slices.Contains(batch, s) {
				s.cached = nil
			}
		}
	}
	if slices.ContainsFunc(batch, (*sequence).hasLogits) {
		g.logits, err = g.output.Floats(g.logits)
	}
	return err
}

func (s *sequence) hasLogits() bool { return len(s.cached) == len(s.window) }

// Close frees the generator's memory.
func (g *Generator) Close() error { return g.session.Close() }

// Logits returns the score of each token that could follow these, of which there must be from one up to
// the model's context. What they share at their start with the last call's is not computed again.
func (g *Generator) Logits(tokens []int32) ([]float32, error) {
	s := g.sequences[0]
	defer func(window []int32) { s.window = window }(s.window)
	for s.window = tokens; ; {
		if err := g.advance(context.Background(), g.sequences[:1]); err != nil {
			return nil, err
		}
		if s.hasLogits() {
			return slices.Clone(g.logits), nil
		}
	}
}

// Generate yields the tokens that follow prompt, until the caller stops, ctx ends or there is an error.
// It knows of no end token.
//
// Of a prompt longer than the model's context, it reads the end. When the context is full, it goes on
// from the later half.
func (g *Generator) Generate(ctx context.Context, prompt []int32, sampling Sampling) iter.Seq2[int32, error] {
	return func(yield func(int32, error) bool) {
		if err := g.GenerateAll(ctx, [][]int32{prompt}, sampling, func(_ int, token int32) bool { return yield(token, nil) }); err != nil {
			yield(0, err)
		}
	}
}

// GenerateAll is [Generator.Generate] for many prompts, of which several share each pass over the weights. It hands
// add each token with the index of its prompt, until add returns false for that prompt; the next one then takes its
// place. add must not call the generator. Prompt i draws its tokens with the seed plus i.
func (g *Generator) GenerateAll(ctx context.Context, prompts [][]int32, sampling Sampling, add func(prompt int, token int32) (more bool)) error {
	if err := sampling.check(); err != nil {
		return err
	}
	var active []*sequence
	for next := 0; next < len(prompts) || len(active) > 0; {
		for _, s := range g.sequences {
			if next < len(prompts) && !slices.Contains(active, s) {
				own, prompt := sampling, prompts[next]
				own.Seed += uint64(next)
				s.window, s.prompt, s.sampler = slices.Clone(prompt[max(0, len(prompt)-g.context):]), next, newSampler(own)
				active, next = append(active, s), next+1
			}
		}
		if err := g.advance(ctx, active); err != nil {
			return err
		}
		var err error
		if active, err = g.chooseNext(active, add); err != nil {
			return err
		}
	}
	return nil
}

// chooseNext adds a token to each sequence that has logits, and returns those that go on.
func (g *Generator) chooseNext(batch []*sequence, add func(prompt int, token int32) bool) (rest []*sequence, err error) {
	vocab := len(g.logits) / len(batch)
	for row, s := range batch {
		if s.hasLogits() {
			logits := g.logits[row*vocab:][:vocab]
			s.sampler.penalise(logits, s.window)
			token, err := s.sampler.choose(logits)
			if err != nil {
				return nil, err
			}
			if !add(s.prompt, token) {
				continue
			}
			s.window = append(s.window, token)
			if len(s.window) > g.context {
				s.window = s.window[len(s.window)-(g.context+1)/2:]
			}
		}
		rest = append(rest, s)
	}
	return rest, nil
}
