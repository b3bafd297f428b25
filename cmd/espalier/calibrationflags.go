package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"path/filepath"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/espalier/espalier/cmd/espalier/internal/option"
	"github.com/espalier/espalier/internal/units"
	"github.com/espalier/espalier/model"
	"github.com/espalier/espalier/prune/calibrate"
)

// calibrationReading names the flags of registerReading that sample text has a use for.
var calibrationReading = []string{"context", "prefix", "format", "src-field", "tgt-field", "text-field", "max-length", "cache-dir"}

func registerMethod(flags *pflag.FlagSet, method *calibrate.Method, usage string) {
	flags.Var(option.Text(method, "auto|magnitude|wanda|sparsegpt|admm"), "method", usage)
}

func registerCalibrationText(flags *pflag.FlagSet, c *model.Calibration, usual string) {
	flags.StringVar(&c.Text, "calibration", "", "a `FILE` of sample text, like that which the model will see (default: "+usual+")")
	flags.Var(option.Count(&c.Windows, 1), "calibration-windows",
		"how many windows of it to use, or as many tokens of sentences (default: 32 to 256, by the model's width)")
}

// registerCalibration adds the flags that name sample text, and say how to read it.
func registerCalibration(flags *pflag.FlagSet, c *model.Calibration) {
	registerCalibrationText(flags, c, "a language model writes its own")
	var all pflag.FlagSet
	registerReading(&all, &c.DataOptions, "512")
	all.Lookup("format").Usage = "the format of --calibration (default: by its extension)"
	all.Lookup("src-field").Usage = "the source's `FIELD`, if it holds pairs: a key, a heading or a column from 1"
	all.Lookup("tgt-field").Usage = "the target's `FIELD`"
	for _, name := range calibrationReading {
		flags.AddFlag(all.Lookup(name))
	}
}

// unfinishedDir is where the work for an output lies until that is written.
func unfinishedDir(out string) (string, error) {
	if base := filepath.Base(out); base != "." && base != ".." {
		return filepath.Clean(out) + ".partial", nil
	}
	absolute, err := filepath.Abs(out)
	return absolute + ".partial", err
}

// calibrateAndSave runs change with a progress bar, and saves its model as out. After a signal the same command resumes.
func calibrateAndSave(
	cmd *cobra.Command, c *model.Calibration, out string, saving model.SaveOptions, change func(context.Context) (*model.Model, error),
) (err error) {
	if c.Dir, err = unfinishedDir(out); err != nil {
		return err
	}
	progress := newProgress(cmd.ErrOrStderr())
	c.OnProgress, c.OnNotice = progress.calibration, progress.notice
	ctx, stop := untilSignal()
	defer stop()
	changed, err := change(ctx)
	progress.close()
	if err == nil {
		err = model.Save(ctx, changed, out, saving)
	}
	if errors.Is(err, context.Canceled) {
		return fmt.Errorf("stopped, so %s was not written; the same command resumes", out)
	} else if err != nil {
		return err
	}
	return calibrate.Discard(c.Dir)
}

// printChanges prints what a method that calibrates has measured.
func printChanges(cmd *cobra.Command, loss *model.Change[float64], bytes *model.Change[int64]) {
	if loss != nil {
		result(cmd, "loss on held-out text: %.3f before, %.3f after (perplexity %.2f and %.2f)",
			loss.Before, loss.After, math.Exp(loss.Before), math.Exp(loss.After))
	}
	if bytes != nil {
		result(cmd, "size as a compact export: %s before, %s after", units.Bytes(bytes.Before), units.Bytes(bytes.After))
	}
}
