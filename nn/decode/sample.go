package decode

import (
	"context"
	"errors"
	"slices"

	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/nn"
)

// SampleOptions say what [Sample] writes.
type SampleOptions struct {
	Count, Length int   // how many texts, and the tokens of each
	Start         int32 // the token that comes before each text
	Seed          uint64
	MemoryLimit   int64                 // as in [nn.Options]
	OnProgress    func(done, total int) // optional; counts tokens
}

// Sample draws texts from a language model's own distribution, many at once. It knows of no end token.
func Sample(ctx context.Context, device kernels.Device, model Model, weights nn.Weights, options SampleOptions) (texts [][]int32, err error) {
	if options.Count < 1 || options.Length < 1 {
		return nil, fault.Input("cannot write %d texts of %d tokens", options.Count, options.Length)
	}
	const mostAtOnce = 64
	rounds := (options.Count + mostAtOnce - 1) / mostAtOnce
	g := &Generator{context: options.Length}
	g.session, err = nn.StartLargest(device, model.Parameters(), weights, nn.Options{MemoryLimit: options.MemoryLimit},
		(options.Count+rounds-1)/rounds, 1, func(session *nn.Session, sequences int) { g.recordStep(session, model, sequences) })
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, g.Close()) }()
	texts = make([][]int32, options.Count)
	prompts, done := slices.Repeat([][]int32{{options.Start}}, options.Count), 0
	err = g.GenerateAll(ctx, prompts, Sampling{Temperature: 1, Seed: options.Seed << 32}, func(i int, token int32) bool {
		texts[i] = append(texts[i], token)
		done++
		endsStep := (i+1)%len(g.sequences) == 0 || i+1 == options.Count
		if endsStep && options.OnProgress != nil {
			options.OnProgress(done, options.Count*options.Length)
		}
		return len(texts[i]) < options.Length
	})
	if err != nil {
		return nil, err
	}
	return texts, nil
}
