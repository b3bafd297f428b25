package decode

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/espalier/espalier/internal/special"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/nn"
	"github.com/espalier/espalier/nn/safetensors"
)

// A Translator holds a model's weights and caches on a device. It serves one goroutine at a time.
type Translator struct {
	owned    *nn.Session // nil if the session is another's
	frame    *Frame
	choices  func() ([][]nn.Choice, error) // for each row of the step that has just run
	size     batchSize
	penalty  float64
	examples []nn.Example // the step's inputs, which are rewritten in place
}

// New loads the weights of model from a file onto the device. The caller must close the result.
func New(device kernels.Device, model Model, weights *safetensors.File, options Options) (*Translator, error) {
	size, err := options.size()
	if err != nil {
		return nil, err
	}
	for ; ; size = size.withTokens(size.tokens / 2) {
		session := nn.NewSession(device, model.Parameters(), nn.Options{MemoryLimit: options.MemoryLimit})
		t := record(session, model, size, options.LengthPenalty)
		t.owned = session
		err := session.Start()
		if refused := new(kernels.OutOfMemoryError); errors.As(err, &refused) {
			if size.tokens > size.longest {
				continue
			}
			refused.Advice = []string{fmt.Sprintf("more memory, or a maximum length below %d tokens: "+
				"this plan is for one such source at a time", size.longest-1)}
			if size.beam > 1 {
				refused.Advice = append(refused.Advice, fmt.Sprintf("a beam narrower than %d", size.beam))
			}
		}
		if err == nil {
			err = session.LoadModel(weights)
		}
		if err != nil {
			return nil, errors.Join(err, t.Close())
		}
		return t, nil
	}
}

// Attach records a translator on a session of model's parameters that has not yet been planned, such as a
// training run's. Once that has started, it translates with whatever weights the session holds, and changes
// none. Its memory is part of the session's plan, so it neither shrinks nor heeds options.MemoryLimit.
func Attach(session *nn.Session, model Model, options Options) (*Translator, error) {
	size, err := options.size()
	if err != nil {
		return nil, err
	}
	t := record(session, model, size, options.LengthPenalty)
	if err := t.frame.Step.Err(); err != nil {
		return nil, err
	}
	return t, nil
}

// record leaves any error with the session.
func record(session *nn.Session, model Model, size batchSize, penalty float64) *Translator {
	t := &Translator{frame: newFrame(session, size), size: size, penalty: penalty}
	if t.frame.Encode.Err() != nil {
		return t
	}
	state, logits := model.Next(t.frame)
	if size.beam > 1 {
		// One of a row's choices may be the end, and the others must still be able to fill the beam.
		t.choices = logits.TopK(state, size.beam+1).Read
	} else {
		t.choices = onlyChoices(logits.ArgMax(state))
	}
	return t
}

// onlyChoices serves a beam of one, which compares no scores and so is spared the softmax.
func onlyChoices(best nn.Output) func() ([][]nn.Choice, error) {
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
	sourceStart, pastStart int // its first rows in the caches
	firstRow               int // in the graph that ran last
	beam
}

// Translate returns a translation for each source, of any number and length. Neither has begin or end
// tokens, and an empty source gives an empty translation.
func (t *Translator) Translate(ctx context.Context, sources [][]int32) ([][]int32, error) {
	var pieces []*piece
	for owner, source := range sources {
		for part := range slices.Chunk(source, t.size.longest-1) {
			pieces = append(pieces, &piece{source: append(part, special.End), owner: owner})
		}
	}
	// Sentences of like length end at about the same step, so few steps run nearly empty.
	waiting := slices.SortedStableFunc(slices.Values(pieces), func(a, b *piece) int { return len(a.source) - len(b.source) })
	for len(waiting) > 0 {
		batch := t.admit(waiting)
		if err := t.search(ctx, batch); err != nil {
			return nil, err
		}
		waiting = waiting[len(batch):]
	}
	translations := make([][]int32, len(sources))
	for _, p := range pieces {
		translations[p.owner] = append(translations[p.owner], p.best...)
	}
	return translations, nil
}

// admit returns as many pieces as fit, with their places in the caches.
func (t *Translator) admit(waiting []*piece) []*piece {
	source, past := 0, 0
	for i, p := range waiting {
		if i == t.size.sentences || source+len(p.source) > t.size.tokens {
			return waiting[:i]
		}
		p.sourceStart, p.pastStart = source, past
		source, past = source+len(p.source), past+t.size.beam*p.limit()
	}
	return waiting
}
