package recipe

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"

	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/model"
	"github.com/espalier/espalier/nn"
	"github.com/espalier/espalier/nn/family"
	"github.com/espalier/espalier/prune"
	"github.com/espalier/espalier/train"
)

// A Recovery teaches a model that has been pruned or shrunk to predict as it did before. Its masks stay as they are, and
// only its blocks learn. The text's own labels play no part.
type Recovery struct {
	Model, Teacher string // whatever [model.Open] takes
	Data           model.Data
	Reading        model.DataOptions
	// Tokens is the most to learn from, by default 400,000. For a translation model it counts the targets'.
	Tokens      int
	BatchTokens int     // by default 1,024
	Rate        float64 // at its peak; by default it follows the size of the model's weights
	Seed        uint64
	Dir         string // the run's, from which the same recovery resumes; optional
	MemoryLimit int64  // as in [train.Config]
	OnNotice    func(string)
}

// Load reads the text, and returns the run for [train.New]. The caller must close the result.
func (r Recovery) Load(ctx context.Context) (*Run, error) {
	if r.Teacher == "" {
		return nil, fault.Input("there is nothing to learn from: give the model as it was before pruning, with --teacher MODEL")
	}
	tokens := cmp.Or(r.Tokens, 400_000)
	batch := min(cmp.Or(r.BatchTokens, 1024), tokens)
	steps := tokens / batch
	rate, window, err := r.defaults(ctx)
	if err != nil {
		return nil, err
	}
	r.Reading.Context = cmp.Or(r.Reading.Context, min(window, batch))
	recipe, err := Resolve(ctx, Spec{
		Config: train.Config{
			Init: r.Model, Teacher: train.Teacher{Path: r.Teacher, Share: 1}, Dir: r.Dir, Seed: r.Seed, MemoryLimit: r.MemoryLimit,
			Steps: steps, BatchTokens: batch, Rate: cmp.Or(r.Rate, rate), Warmup: train.LongestDefaultWarmup(steps), Cooldown: steps * 4 / 5,
			LogEvery: max(1, steps/20), SaveEvery: max(1, steps/4), Keep: 1, OnNotice: r.OnNotice,
		},
		Data: r.Data, Reading: r.Reading, Shape: Shape{Dropout: new(0.0), LabelSmoothing: new(0.0)},
	})
	if err != nil {
		return nil, err
	}
	run, err := recipe.Load()
	if err != nil {
		return nil, err
	}
	for _, p := range run.Network.Parameters().All() {
		if p.IsMatrix() && !inBlocks(run.Network, p) {
			p.Freeze()
		}
	}
	return run, nil
}

// defaults returns a learning rate for the model's weights, and the length of a language model's windows.
func (r Recovery) defaults(ctx context.Context) (rate float64, window int, err error) {
	m, err := model.Open(ctx, r.Model, model.Options{OnNotice: r.OnNotice})
	if err != nil {
		return 0, 0, err
	}
	defer func() { err = errors.Join(err, m.Close()) }()
	shape, err := m.Shape()
	if err == nil {
		_, err = m.Require(shape.Task)
	}
	if err != nil {
		return 0, 0, err
	}
	if shape.Task == family.Generate {
		window = min(shape.Context, 512)
	}
	var sizes []float64 // the root mean square of each matrix's kept weights
	for _, p := range m.Network.Parameters().All() {
		if !p.IsMatrix() || !inBlocks(m.Network, p) {
			continue
		}
		values, err := m.Weights.Float32s(p.Name())
		if err != nil {
			return 0, 0, err
		}
		var squares, kept float64
		for _, value := range values {
			if value != 0 {
				squares, kept = squares+float64(value)*float64(value), kept+1
			}
		}
		sizes = append(sizes, math.Sqrt(squares/max(kept, 1)))
	}
	// Adam moves every weight by about the rate, so the matrices with small weights set the limit.
	slices.Sort(sizes)
	return 1e-3 * sizes[len(sizes)/8], window, nil
}

func inBlocks(network family.Model, p *nn.Parameter) bool {
	return slices.ContainsFunc(network.Shape().Blocks, func(pattern string) bool { return prune.Match(pattern, p.Name()) })
}

// Recover makes a recovery, or resumes it, to its end. The result is the model of the run in r.Dir.
func Recover(ctx context.Context, device kernels.Device, r Recovery) (err error) {
	run, err := r.Load(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, run.Close()) }()
	return run.train(ctx, device)
}
