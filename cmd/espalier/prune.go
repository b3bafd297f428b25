package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/espalier/espalier/cmd/espalier/internal/config"
	"github.com/espalier/espalier/cmd/espalier/internal/prunefile"
	"github.com/espalier/espalier/cmd/espalier/internal/show"
	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/prune"
)

func newPruneCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "prune IN.safetensors OUT.safetensors",
		Short: "Prune the weights in any model's safetensors file",
		Long: "Prune writes a copy of a safetensors file with zeros for the pruned weights, and every other bit the same.\n" +
			"It prunes the F32, F16 and BF16 tensors of two or more dimensions, less those named as biases or buffers.",
		Example: "  espalier prune model.safetensors pruned.safetensors --sparsity 0.5 --exclude '*embed*'\n" +
			"  espalier prune model.safetensors pruned.safetensors --pattern 2:4",
		Args: arguments("IN.safetensors", "OUT.safetensors"),
	}
	var method methodFlags
	var where deviceFlags
	var seed uint64
	flags := cmd.Flags()
	method.register(flags)
	registerSeed(flags, &seed)
	configPath := flags.String(config.Flag, "", "a TOML `FILE` that sets any of these flags")
	all := pflag.NewFlagSet("", pflag.ContinueOnError)
	where.register(all)
	all.VisitAll(func(flag *pflag.Flag) {
		if flag.Name != "precision" { // Nothing here multiplies matrices.
			flags.AddFlag(flag)
		}
	})
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		job := prunefile.Job{In: args[0], Out: args[1]}
		if job.Config, err = resolveOneShot(flags, &method, &seed, *configPath); err != nil {
			return err
		}
		dev, err := where.open(cmd)
		if err != nil {
			return err
		}
		defer closeInto(&err, dev)
		job.MemoryLimit = where.memoryLimit
		outcome, err := job.Run(dev)
		if err != nil {
			return err
		}
		warnOfPrune(cmd, outcome)
		if *asJSON {
			return show.JSON(cmd.OutOrStdout(), outcome)
		}
		printPruned(cmd, job.Out, outcome)
		return nil
	}
	return cmd
}

func resolveOneShot(flags *pflag.FlagSet, method *methodFlags, seed *uint64, configPath string) (c prune.Config, err error) {
	file, err := config.Load(configPath)
	if err != nil {
		return c, err
	}
	if err := file.Apply(flags); err != nil {
		return c, err
	}
	if c, err = method.resolve(flags, *seed); err != nil {
		return c, err
	}
	switch {
	case c.Criterion == prune.Saliency:
		return c, fault.Input("saliency needs gradients, which a file does not have: use it in training, or give --scores")
	case method.hasGoal(flags):
		c.Schedule = prune.OneShot{Final: method.sparsity}
	case c.Masks.Read == nil:
		return c, fault.Input("nothing would be pruned: give a --sparsity above 0, an N:M --pattern, or --masks")
	default:
		if err := refuseUnused(flags, "without --sparsity", rankingFlags...); err != nil {
			return c, err
		}
	}
	return c.Resolve(0)
}

func warnOfPrune(cmd *cobra.Command, outcome prunefile.Result) {
	for _, left := range outcome.LeftOut {
		note(cmd, "left out %s: %s", left.Name, left.Reason)
	}
	for _, name := range outcome.Event.Emptied {
		note(cmd, "warning: %s has no weights left; --cap or another --scope would keep some", name)
	}
	if outcome.Event.Note != "" {
		note(cmd, "warning: %s", outcome.Event.Note)
	}
	if outcome.Event.Count == 0 {
		note(cmd, "warning: no more weights were pruned, since the file was that sparse already")
	}
}

func printPruned(cmd *cobra.Command, path string, outcome prunefile.Result) {
	var rows [][]string
	for _, t := range outcome.Tensors {
		shape := strings.ReplaceAll(strings.Trim(fmt.Sprint(t.Shape), "[]"), " ", "×")
		rows = append(rows, []string{t.Name, shape, show.Count(t.Weights), show.Count(t.Weights - t.Pruned), show.Percent(t.Sparsity)})
	}
	show.Table(cmd.OutOrStdout(), []string{"tensor", "shape", ">weights", ">kept", ">sparsity"}, rows)
	result(cmd, "%s: sparsity %s (%s of the %s weights above are pruned)",
		path, show.Percent(outcome.Sparsity), show.Count(outcome.Pruned), show.Count(outcome.Weights))
}
