// Package recipe trains a model on text files as `espalier train` does, with the same defaults.
//
// A [Spec] names the text, and a preset or a model to start from. [Train] does the rest. To show or plan a run first,
// call [Resolve] and then [Recipe.Load] for each of [Spec.Stages].
package recipe

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/model"
	"github.com/espalier/espalier/prune/calibrate"
	"github.com/espalier/espalier/train"
)

// A Spec is a run as a user describes it. Only its text must be given.
type Spec struct {
	// Config is the trainer's. What it leaves at zero is taken from the run in Dir if that has begun, and otherwise from
	// the preset. Init and Teacher.Path name whatever [model.Open] takes, and Teacher.Model and Valid are filled in. An AdamW's
	// WeightDecay may be [train.Off].
	train.Config

	Data, ValidData model.Data
	Reading         model.DataOptions
	ValidBLEU       bool // also translates ValidData at each validation

	// Sparsity, in place of a schedule in Prune, takes the usual way there. A model of Hugging Face's is pruned at once,
	// as by [model.Prune], and then trains with its masks fixed. Any other, and any with the method magnitude or a setting
	// that only that has, is pruned on the cubic schedule.
	Sparsity float64
	Method   calibrate.Method
	// Calibration is by default on the training text. Its Text is read as that is.
	Calibration model.Calibration

	// Preset gives a new model its sizes, and the run its length, batch and rates. With Init, the recipe is by default
	// one for a model of that size.
	Preset string
	Shape  Shape

	// ScaleDropout multiplies the dropout by the share of the weights that pruning will leave. By default the translator of
	// the preset tiny does so, unless Shape has a dropout.
	ScaleDropout *bool

	// Distill first trains a dense model with the same settings, in the folder "teacher" of Dir. The pruned model starts from
	// that, and learns from its predictions. See [Spec.Stages].
	Distill       bool
	learnsFromOwn bool // whether Init is such a teacher, which was trained from scratch

	// NoWeights is for a plan: no weights of Init or the teacher are downloaded.
	NoWeights bool
}

// Shape changes the model of the preset, or that of Init. What is nil stays as it is.
type Shape struct {
	Vocab    *int     `json:"-" toml:"vocab"` // the most tokens to learn
	Context  *int     `json:"context,omitempty" toml:"context"`
	Width    *int     `json:"width,omitempty" toml:"width"`
	Hidden   *int     `json:"hidden,omitempty" toml:"hidden"`
	Layers   *int     `json:"layers,omitempty" toml:"layers"`
	Heads    *int     `json:"heads,omitempty" toml:"heads"`
	Untied   *bool    `json:"untied,omitempty" toml:"untied"`
	PostNorm *bool    `json:"post_norm,omitempty" toml:"post_norm"`
	Dropout  *float64 `json:"dropout,omitempty" toml:"dropout"`
	// AttentionDropout is at most Dropout, if only that is given.
	AttentionDropout  *float64 `json:"attention_dropout,omitempty" toml:"attention_dropout"`
	ActivationDropout *float64 `json:"activation_dropout,omitempty" toml:"activation_dropout"`
	LabelSmoothing    *float64 `json:"label_smoothing,omitempty" toml:"label_smoothing"`
}

// resizes reports whether s changes more than how the model is trained.
func (s Shape) resizes() bool {
	s.Dropout, s.AttentionDropout, s.ActivationDropout, s.LabelSmoothing = nil, nil, nil, nil
	return s != Shape{}
}

// changes lists what is set, by the keys of a family's config.
func (s Shape) changes() (map[string]any, error) {
	changes := map[string]any{}
	text, err := json.Marshal(s)
	if err != nil {
		return nil, fault.Input("the model's settings must be finite numbers: %w", err)
	}
	return changes, json.Unmarshal(text, &changes)
}

// Train makes a run, or resumes it, to its end. If ctx is cancelled, it saves a checkpoint first.
func Train(ctx context.Context, device kernels.Device, spec Spec) error {
	stages, err := spec.Stages()
	for i := 0; i < len(stages) && err == nil; i++ {
		err = trainStage(ctx, device, stages[i], stages[i+1:])
	}
	return err
}

func trainStage(ctx context.Context, device kernels.Device, spec Spec, later []Spec) (err error) {
	recipe, err := Resolve(ctx, spec)
	if err == nil && len(later) > 0 {
		err = recipe.CheckStudent(later[0])
	}
	if err != nil {
		return err
	}
	run, err := recipe.Load()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, run.Close()) }()
	return run.train(ctx, device)
}

func (r *Run) train(ctx context.Context, device kernels.Device) (err error) {
	done, err := r.Calibrate(ctx, device, nil)
	defer func() { err = errors.Join(err, done()) }()
	if err != nil {
		return err
	}
	trainer, err := train.New(device, r.Network, r.Source, r.Config)
	if err != nil {
		return err
	}
	return errors.Join(trainer.Run(ctx), trainer.Close())
}
