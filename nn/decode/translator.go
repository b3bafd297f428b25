package decode

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/espalier/espalier/internal/special"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/nn"
	"github.com/espalier/espalier/nn/family"
)

// A Translator holds a model's weights and caches on a device. It serves one goroutine at a time.
type Translator struct {
	owned       *nn.Session // nil if the session is another's
	frame       *Frame
	choices     func() ([][]nn.Choice, error) // for each row of the step that has just run
	size        batchSize
	wanted      int // translations of each source
	penalty     float64
	keepRepeats bool
	prefix      []int32
	begin, end  int32
	examples    []nn.Example // the step's inputs, which are rewritten in place
}

// New loads the weights of model onto the device. The caller must close the result.
func New(device kernels.Device, model Model, weights nn.Weights, options Options) (*Translator, error) {
	if known, ok := model.(family.Model); ok && options.BatchTokens == 0 && device.Info().Kind == "cpu" {
		options.BatchTokens = cpuBatchTokens(known.Shape())
	}
	size, err := options.size()
	if err != nil {
		return nil, err
	}
	var t *Translator
	session, err := nn.StartLargest(device, model.Parameters(), weights, nn.Options{MemoryLimit: options.MemoryLimit}, size.tokens, size.longest,
		func(session *nn.Session, tokens int) { t = record(session, model, size.withTokens(tokens), options) })
	if refused := new(kernels.OutOfMemoryError); errors.As(err, &refused) {
		refused.Advice = []string{fmt.Sprintf("more memory, or a maximum length below %d tokens: "+
			"this plan is for one such source at a time", size.longest-1)}
		if size.beam > 1 {
			refused.Advice = append(refused.Advice, fmt.Sprintf("a beam narrower than %d", size.beam))
		}
	}
	if err != nil {
		return nil, err
	}
	t.owned = session
	return t, nil
}

// Attach records a translator on a session of model's parameters that has not yet been planned, such as a
// training run's. Once that has started, it translates with whatever weights the session holds, and changes
// none. Its memory is part of the session's plan, so it neither shrinks nor heeds options.MemoryLimit.
func Attach(session *nn.Session, model Model, options Options) (*Translator, error) {
	size, err := options.size()
	if err != nil {
		return nil, err
	}
	t := record(session, model, size, options)
	if err := t.frame.Step.Err(); err != nil {
		return nil, err
	}
	return t, nil
}

// record leaves any error with the session.
func record(session *nn.Session, model Model, size batchSize, options Options) *Translator {
	t := &Translator{
		frame: newTranslationFrame(session, size), size: size, wanted: max(options.NBest, 1), penalty: options.LengthPenalty,
		keepRepeats: options.KeepRepeats, prefix: options.Prefix, begin: special.Begin, end: special.End,
	}
	if own, ok := model.(interface{ Ends() (begin, end int32) }); ok {
		t.begin, t.end = own.Ends()
	}
	if t.frame.Encode.Err() != nil {
		return t
	}
	state, logits := model.Next(t.frame)
	if size.beam > 1 || options.NBest > 0 {
		// One of a row's choices may be the end, and the others must still be able to fill the beam.
		t.choices = logits.TopK(state, size.beam+1, options.Banned...).Read
	} else {
		t.choices = greedyChoices(logits.ArgMax(state, options.Banned...))
	}
	return t
}

// greedyChoices serves a beam of one, which compares no scores and so is spared the softmax.
func greedyChoices(best nn.Output) func() ([][]nn.Choice, error) {
	return func() (lists [][]nn.Choice, err error) {
		classes, err := best.Read()
		if err != nil {
			return nil, err
		}
		for _, class := range classes.Int32s() {
			lists = append(lists, []nn.Choice{{Class: class}})
		}
		return lists, nil
	}
}

// End returns the token that ends every source and translation.
func (t *Translator) End() int32 { return t.end }

// Close frees the translator's memory, unless that belongs to the session given to [Attach].
func (t *Translator) Close() error {
	if t.owned == nil {
		return nil
	}
	return t.owned.Close()
}

// A piece is a source, or part of a long one, on its way to a translation.
type piece struct {
	source                 []int32
	owner                  int // which source it is part of
	limit                  int // the most tokens that its translation may have, and so the rows of each place in its beam
	sourceStart, pastStart int // its first rows in the caches
	firstRow               int // in the graph that ran last
	beam
}

// A Translation is the result for one source.
type Translation struct {
	Tokens []int32
	// LogProbability is the natural logarithm of its probability, the end included, and Score is that with the length penalty.
	// For a source in pieces they are sums. The greedy search leaves them at zero, unless [Options.NBest] is set.
	LogProbability, Score float64
	// Cut is set if the model had not ended by [Options.MaxOutput].
	Cut bool
}

// Translate is [Translator.Search], for a caller that wants only the tokens.
func (t *Translator) Translate(ctx context.Context, sources [][]int32) ([][]int32, error) {
	translations, err := t.Search(ctx, sources)
	var tokens [][]int32
	for _, translation := range translations {
		tokens = append(tokens, translation.Tokens)
	}
	return tokens, err
}

// Search returns a translation for each source, of any number and length. Neither has begin or end
// tokens, and an empty source gives an empty translation.
func (t *Translator) Search(ctx context.Context, sources [][]int32) ([]Translation, error) {
	lists, err := t.NBest(ctx, sources)
	var best []Translation
	for _, list := range lists {
		best = append(best, list[0])
	}
	return best, err
}

// NBest is [Translator.Search] with up to [Options.NBest] translations of each source, the best first.
func (t *Translator) NBest(ctx context.Context, sources [][]int32) ([][]Translation, error) {
	var pieces []*piece
	for owner, rest := range sources {
		for prefix := []int32(nil); len(rest) > 0; prefix = t.prefix {
			count := min(len(rest), t.size.longest-1-len(prefix))
			source := slices.Concat(prefix, rest[:count], []int32{t.end})
			pieces, rest = append(pieces, &piece{source: source, owner: owner, limit: usualLimit(len(source))}), rest[count:]
		}
	}
	if err := t.searchAll(ctx, pieces); err != nil {
		return nil, err
	}
	truncated := slices.DeleteFunc(slices.Clone(pieces), func(p *piece) bool {
		return !slices.ContainsFunc(p.best, func(found Translation) bool { return found.Cut }) || p.limit >= t.size.output
	})
	for _, p := range truncated {
		p.limit = t.size.output
	}
	if err := t.searchAll(ctx, truncated); err != nil {
		return nil, err
	}
	lists := make([][]Translation, len(sources))
	for i := range lists {
		lists[i] = []Translation{{}}
	}
	for _, p := range pieces {
		lists[p.owner] = p.appendTo(lists[p.owner], t.keepRepeats)
	}
	return lists, nil
}

// appendTo returns the best ways to go on from the translations of the earlier pieces with one of p's.
func (p *piece) appendTo(earlier []Translation, keepRepeats bool) (joined []Translation) {
	for rank, next := range p.best {
		if usual := usualLimit(len(p.source)); next.Cut && !keepRepeats && len(next.Tokens) > usual && repeats(next.Tokens, usual) {
			next.Tokens = next.Tokens[:usual]
		}
		// A pair of the ranks i and j, from 1, has at least i·j − 1 others ahead of it.
		for _, start := range earlier[:min(p.wanted/(rank+1), len(earlier))] {
			joined = append(joined, Translation{
				Tokens: slices.Concat(start.Tokens, next.Tokens), Cut: start.Cut || next.Cut,
				LogProbability: start.LogProbability + next.LogProbability, Score: start.Score + next.Score,
			})
		}
	}
	return bestOf(joined, p.wanted)
}

func (t *Translator) searchAll(ctx context.Context, pieces []*piece) error {
	// Sentences of like length end at about the same step, so few steps run nearly empty.
	waiting := slices.SortedStableFunc(slices.Values(pieces), func(a, b *piece) int { return len(a.source) - len(b.source) })
	for len(waiting) > 0 {
		batch := t.admit(waiting)
		if err := t.search(ctx, batch); err != nil {
			return err
		}
		waiting = waiting[len(batch):]
	}
	return nil
}

// admit returns as many pieces as fit, with their places in the caches.
func (t *Translator) admit(waiting []*piece) []*piece {
	source, past := 0, 0
	for i, p := range waiting {
		p.sourceStart, p.pastStart = source, past
		source, past = source+len(p.source), past+t.size.beam*p.limit
		if i == t.size.sentences || source > t.size.tokens || past > t.size.pastRows() {
			return waiting[:i]
		}
	}
	return waiting
}
