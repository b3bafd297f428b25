package decode

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/internal/special"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/nn"
	"github.com/espalier/espalier/nn/safetensors"
)

// Options are the settings of a [Translator]. The zero value is useful.
type Options struct {
	// BatchTokens is how many source tokens are translated at once, by default 2,048. It shrinks by
	// itself to fit the memory.
	BatchTokens int
	// MaxLength is the longest source, in tokens, that is translated whole; by default 256. A longer
	// one is translated in pieces, which are joined.
	MaxLength   int
	MemoryLimit int64 // as in [nn.Options]
}

// A batchSize is the most that is translated at once. Lengths include the end token.
type batchSize struct {
	tokens, sentences, longest int
}

// shortSentence is the length for which there is room in a full batch of sentences.
const shortSentence = 8

// mostTokens bounds a batch and a source. It is far past any gain in speed, and keeps planning quick.
const mostTokens = 1 << 18

// A Translator holds a model's weights and caches on a device.
type Translator struct {
	session *nn.Session
	frame   *Frame
	next    nn.Output
	size    batchSize
}

// New loads the weights of model from a file onto the device. The caller must close the result.
func New(device kernels.Device, model Model, weights *safetensors.File, options Options) (*Translator, error) {
	if options.BatchTokens < 0 || options.MaxLength < 0 {
		return nil, fault.Input("the batch (%d tokens) and the longest source (%d) must not be negative",
			options.BatchTokens, options.MaxLength)
	}
	if options.MaxLength > mostTokens {
		return nil, fault.Input("the longest source is %d tokens, but can be at most %d", options.MaxLength, mostTokens)
	}
	longest := cmp.Or(options.MaxLength, 256) + 1
	for tokens := max(min(cmp.Or(options.BatchTokens, 2048), mostTokens), longest); ; tokens = max(tokens/2, longest) {
		t := &Translator{
			session: nn.NewSession(device, model.Parameters(), nn.Options{MemoryLimit: options.MemoryLimit}),
			size:    batchSize{tokens, max(1, tokens/shortSentence), longest},
		}
		t.frame = newFrame(t.session, t.size)
		if t.frame.Encode.Err() == nil {
			state, logits := model.Next(t.frame)
			t.next = logits.ArgMax(state)
		}
		err := t.session.Start()
		if refused := new(kernels.OutOfMemoryError); errors.As(err, &refused) {
			if tokens > longest {
				continue
			}
			refused.Advice = []string{fmt.Sprintf("more memory, or a maximum length below %d tokens: "+
				"this plan is for one such source at a time", longest-1)}
		}
		if err == nil {
			err = t.session.LoadModel(weights)
		}
		if err != nil {
			return nil, errors.Join(err, t.Close())
		}
		return t, nil
	}
}

// Close frees the translator's memory.
func (t *Translator) Close() error { return t.session.Close() }

// A piece is a source, or part of a long one, on its way to a translation.
type piece struct {
	source, output         []int32
	owner                  int // which source it is part of
	sourceStart, pastStart int // its first rows in the caches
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
		translations[p.owner] = append(translations[p.owner], p.output...)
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
		source, past = source+len(p.source), past+outputLimit(len(p.source))
	}
	return waiting
}
