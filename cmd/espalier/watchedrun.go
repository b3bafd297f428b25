package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/espalier/espalier/cmd/espalier/internal/show"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/nn"
	"github.com/espalier/espalier/nn/family"
	"github.com/espalier/espalier/train"
	"github.com/espalier/espalier/train/recipe"
)

// A watchedRun is a trainer whose progress a person can follow.
type watchedRun struct {
	*train.Trainer
	progress *progress
}

// startRun allocates a run, and prints the settings that it resolved.
func startRun(cmd *cobra.Command, dev kernels.Device, work recipe.Run) (*watchedRun, error) {
	config, progress := work.Config, newProgress(cmd.ErrOrStderr())
	config.OnStep, config.OnPrune = chain(progress.step, config.OnStep), chain(progress.prune, config.OnPrune)
	config.OnNotice = progress.notice
	noteModel(cmd, work.Network)
	trainer, err := train.New(dev, work.Network, work.Source, config)
	if err != nil {
		return nil, err
	}
	note(cmd, "training: %s", formatRun(work, trainer.Config()))
	note(cmd, "pruning: %s", formatPruning(trainer.Config().Prune.Settings()))
	note(cmd, "memory: %s", trainer.Fit())
	report, err := trainer.Sparsity()
	if err != nil {
		return nil, errors.Join(err, trainer.Close())
	}
	for _, matrix := range report.LeftOut {
		note(cmd, "not pruned: %s: %s", matrix.Name, matrix.Reason)
	}
	return &watchedRun{trainer, progress}, nil
}

// chain joins two callbacks, of which the second is optional.
func chain[T any](first, second func(T)) func(T) {
	if second == nil {
		return first
	}
	return func(value T) {
		first(value)
		second(value)
	}
}

// finish trains to the end, or until SIGINT, SIGTERM or SIGHUP, on which it saves. A second signal kills.
func (r *watchedRun) finish() error { return r.finishUnless(context.Background()) }

// finishUnless is finish, but also saves and stops when asked.
func (r *watchedRun) finishUnless(asked context.Context) error {
	signalled, stop := untilSignal()
	defer stop()
	defer r.progress.close()
	cancelNotice := context.AfterFunc(signalled, func() {
		stop()
		r.progress.notice("stopping after this step; a second signal stops at once, without saving")
	})
	defer cancelNotice()
	r.progress.start(r.Step(), r.Config().Steps)
	either, cancel := context.WithCancel(asked)
	defer cancel()
	defer context.AfterFunc(signalled, cancel)()
	return r.Run(either)
}

// noteModel says what the model is, and returns the number of its weights.
func noteModel(cmd *cobra.Command, network family.Model) (weights int64) {
	for _, p := range network.Parameters().All() {
		weights += p.Size()
	}
	note(cmd, "model: %v: %s weights", network.Shape(), show.Count(weights))
	return weights
}

func formatRun(work recipe.Run, c train.Config) string {
	shape := work.Network.Shape()
	examples := fmt.Sprintf("dropout %g, label smoothing %g", shape.Dropout, shape.LabelSmoothing)
	if shape.AttentionDropout > 0 {
		examples += fmt.Sprintf(", attention dropout %g", shape.AttentionDropout)
	}
	if shape.Task == family.Generate {
		examples = fmt.Sprintf("windows of %d, %s", work.Source.Longest()["input"], examples)
	}
	var optimizer string
	switch o := c.Optimizer.(type) {
	case nn.AdamW:
		optimizer = fmt.Sprintf("adamw, weight decay %g", o.WeightDecay)
		for i, value := range []float64{o.Beta1, o.Beta2, o.Epsilon} {
			if value != 0 {
				optimizer += fmt.Sprintf(", %s %g", []string{"beta1", "beta2", "epsilon"}[i], value)
			}
		}
	case nn.SGD:
		optimizer = fmt.Sprintf("sgd, momentum %g, weight decay %g", o.Momentum, o.WeightDecay)
	}
	text := fmt.Sprintf("%d steps of %d tokens, lr %.4g, warm-up %d, %s, clip %g, %s, seed %d",
		c.Steps, c.BatchTokens, c.Rate, max(c.Warmup, 0), optimizer, max(c.Clip, 0), examples, c.Seed)
	if c.Decay != train.InverseSqrt {
		text += fmt.Sprintf(", lr decay %s", c.Decay)
	}
	if c.Cooldown > 0 {
		text += fmt.Sprintf(", cool-down %d", c.Cooldown)
	}
	if c.Teacher.Model != nil {
		text += fmt.Sprintf(", teacher %s with a share of %g", c.Teacher.Path, c.Teacher.Share)
	}
	return text
}

func formatPruning(settings map[string]string) string {
	if len(settings) == 0 {
		return "none"
	}
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		parts = append(parts, name+" "+settings[name])
	}
	return strings.Join(parts, ", ")
}
