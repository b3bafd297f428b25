package main

import (
	"io"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/espalier/espalier/cmd/espalier/internal/option"
	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/train/checkpoint"
)

func newAverageCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "average DIR|FILE… --out OUT.safetensors",
		Short: "Average a run's last checkpoints, or the named models, into one model",
		Example: "  espalier average run --last 3 --out mean.safetensors\n" +
			"  espalier average run/checkpoints/*.safetensors --out mean.safetensors",
	}
	last := 3
	cmd.Flags().Var(option.Count(&last, 2), "last", "how many of a run's newest checkpoints")
	out := cmd.Flags().String("out", "", "the `FILE` to write")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		paths, err := chooseToAverage(args, last, cmd.Flags().Changed("last"))
		if err != nil {
			return err
		}
		if *out == "" {
			return fault.Input("there is no place for the average: give --out OUT.safetensors")
		}
		var models []*checkpoint.Model
		var steps []string
		defer func() {
			for _, model := range models {
				closeInto(&err, model)
			}
		}()
		for _, path := range paths {
			model, err := checkpoint.OpenModel(path)
			if err != nil {
				return err
			}
			noteWarnings(cmd, model)
			models, steps = append(models, model), append(steps, strconv.Itoa(model.Step))
		}
		if _, err := writeModel(*out, func(w io.Writer) error { return checkpoint.Average(w, models...) }, models...); err != nil {
			return err
		}
		result(cmd, "%s: the mean of steps %s, with the masks of the latest", *out, strings.Join(steps, ", "))
		return nil
	}
	return cmd
}

// chooseToAverage takes one argument for a run, and several for the models themselves. Unless last is
// exact, a run with fewer checkpoints gives those that it has.
func chooseToAverage(args []string, last int, exact bool) ([]string, error) {
	switch {
	case len(args) == 0:
		return nil, fault.Input("name a run's directory, or two or more models")
	case len(args) > 1 && exact:
		return nil, fault.Input("--last chooses among the checkpoints of one run, but %d models are named; the output goes after --out", len(args))
	case len(args) > 1:
		return args, nil
	}
	if info, err := os.Stat(args[0]); err != nil {
		return nil, fault.Input("cannot open the run: %w", err)
	} else if !info.IsDir() {
		return nil, fault.Input("%s is only one model: name two or more, or a run's directory", args[0])
	}
	paths, err := checkpoint.List(args[0])
	if err != nil {
		return nil, err
	}
	if !exact {
		last = max(2, min(last, len(paths)))
	}
	if len(paths) < last {
		return nil, fault.Input("%d checkpoints are to be averaged, but %s has %d; train with a higher --keep or a lower --save-every",
			last, args[0], len(paths))
	}
	return paths[len(paths)-last:], nil
}
