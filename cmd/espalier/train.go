package main

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/spf13/cobra"

	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/prune"
	"github.com/espalier/espalier/train/dist"
	"github.com/espalier/espalier/train/dist/ranks"
	"github.com/espalier/espalier/train/recipe"
)

func newTrainCommand() *cobra.Command {
	var flags trainFlags
	var spread rankFlags
	cmd := &cobra.Command{
		Use:   "train {--src FILE --tgt FILE | --text FILE} --out DIR",
		Short: "Train a model and prune it; the same command again resumes",
		Example: "  espalier train --src train.en --tgt train.de --out run --preset tiny --sparsity 0.9\n" +
			"  espalier train --init distilbert/distilgpt2 --text train.txt --out run --sparsity 0.5\n" +
			"  espalier train --config run.toml --steps 4000\n" +
			"  espalier train --config run.toml --devices 0,1,2,3 --max-restarts 3\n" +
			"  mpirun -n 16 espalier train --config run.toml",
		Args: arguments(),
		RunE: func(cmd *cobra.Command, _ []string) error { return runTrain(cmd, &flags, &spread) },
	}
	flags.register(cmd.Flags())
	spread.register(cmd.Flags())
	return cmd
}

func runTrain(cmd *cobra.Command, flags *trainFlags, spread *rankFlags) (err error) {
	asked, done := listenForStop()
	defer func() { done(err) }()
	var stages []*stage
	resolve := func() (err error) {
		stages, err = resolveStages(cmd, flags)
		return err
	}
	err = spread.each(cmd, &flags.device, resolve, func(own rank) (err error) {
		dev, err := own.open()
		if err != nil {
			return err
		}
		defer closeInto(&err, dev)
		for _, stage := range stages {
			loaded := own.world.Doing("loading the corpus")
			err = own.world.Agree(stage.load())
			loaded()
			if err != nil {
				return err
			}
			mine := *stage.work
			mine.Config.World = (*dist.World)(own.world)
			if err := trainOn(asked, own.cmd, dev, mine, flags.profile); err != nil {
				return err
			}
		}
		return nil
	})
	// After an error a rank may still be stuck in the corpus, which the process's end frees anyway.
	for _, stage := range stages {
		if err == nil && stage.work != nil {
			err = stage.work.Close()
		}
	}
	return err
}

// A stage is one of the command's runs. The ranks of one process share its corpus and its model's description.
type stage struct {
	load func() error
	work *recipe.Run
}

// resolveStages checks the first run at once. A later one waits for the model that it starts from.
func resolveStages(cmd *cobra.Command, flags *trainFlags) (stages []*stage, err error) {
	specs, err := flags.stages(cmd)
	if err != nil {
		return nil, err
	}
	first, err := recipe.Resolve(cmd.Context(), specs[0])
	if err == nil {
		err = first.Data.Require()
	}
	switch {
	case err != nil:
		return nil, err
	case first.Dir == "":
		return nil, fault.Input("there is no place for the run: give --out DIR")
	}
	if len(specs) > 1 {
		if err := first.CheckStudent(specs[1]); err != nil {
			return nil, err
		}
	}
	for i, spec := range specs {
		s, resolved := &stage{}, first
		s.load = sync.OnceValue(func() (err error) {
			if i > 0 {
				resolved, err = recipe.Resolve(cmd.Context(), spec)
			}
			if err == nil {
				s.work, err = resolved.Load()
			}
			return err
		})
		stages = append(stages, s)
	}
	return stages, nil
}

// trainOn makes one rank's part of a run.
func trainOn(asked context.Context, cmd *cobra.Command, dev kernels.Device, work recipe.Run, profile bool) (err error) {
	done, err := calibrateStart(asked, cmd, dev, &work)
	defer func() { err = errors.Join(err, done()) }()
	if err != nil {
		return err
	}
	run, err := startRun(cmd, dev, work)
	if err != nil {
		return err
	}
	defer closeInto(&err, run)

	ended := "finished"
	if run.Finished() {
		ended = "already finished"
	}
	lines, err := profiled(dev, profile, func() error { return run.finishUnless(asked) })
	printProfile(cmd.OutOrStdout(), lines)
	if errors.Is(err, context.Canceled) {
		return ranks.Agreed(fmt.Errorf("%w; the same command resumes", err))
	} else if err != nil {
		return err
	}
	totals, err := prune.Measure(run.Session())
	if err != nil {
		return err
	}
	result(cmd, "%s at step %d, %v; the model is in %s", ended, run.Step(), totals, work.Config.Dir)
	return nil
}

// calibrateStart is [recipe.Run.Calibrate], with progress, until a signal or until it is asked to stop.
func calibrateStart(asked context.Context, cmd *cobra.Command, dev kernels.Device, work *recipe.Run) (done func() error, err error) {
	if !work.Calibrates() {
		return work.Calibrate(asked, dev, nil)
	}
	ctx, stop := untilSignal()
	defer stop()
	defer context.AfterFunc(asked, stop)()
	progress := newProgress(cmd.ErrOrStderr())
	defer progress.close()
	work.Config.OnNotice = progress.notice
	if done, err = work.Calibrate(ctx, dev, progress.calibration); errors.Is(err, context.Canceled) {
		err = ranks.Agreed(errors.New("stopped while calibrating; the same command resumes"))
	}
	return done, err
}
