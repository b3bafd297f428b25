package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/espalier/espalier/cmd/espalier/internal/option"
	"github.com/espalier/espalier/cmd/espalier/internal/show"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/model"
)

func newShrinkCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "shrink MODEL OUT --sparsity SHARE",
		Short: "Remove whole neurons, heads and layers, for an ordinary smaller model",
		Long: "Shrink removes whole neurons, heads and layers, and refits what remains on sample text. The result has smaller\n" +
			"shapes and no masks, so it is faster in any runtime. After an interruption, the same command resumes.",
		Example: "  espalier shrink HuggingFaceTB/SmolLM2-135M smaller --sparsity 0.25 --calibration train.txt",
		Args:    arguments("MODEL", "OUT"),
	}
	var options model.ShrinkOptions
	var saving model.SaveOptions
	var where deviceFlags
	var layers, heads int
	flags := cmd.Flags()
	flags.Var(option.Share(&options.Sparsity), "sparsity", "the least share of the blocks' weights to remove, such as 0.25")
	flags.Var(option.Count(&layers, 0), "remove-layers", "how many layers go, from each side of a translation model (default: as costs least)")
	flags.Var(option.Count(&heads, 0), "remove-heads", "how many heads go from each layer (default: as costs least)")
	registerCalibration(flags, &options.Calibration)
	overwriteFlag(flags, &saving.Overwrite)
	registerSeed(flags, &options.Seed)
	where.register(flags)
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		options.Layers, options.Heads = given(flags, "remove-layers", &layers), given(flags, "remove-heads", &heads)
		options.MemoryLimit = where.memoryLimit
		return where.withModel(cmd, args[0], func(dev kernels.Device, m *model.Model) error {
			if err := model.CheckOutput(m, args[1], saving); err != nil {
				return err
			}
			var report model.ShrinkReport
			err := calibrateAndSave(cmd, &options.Calibration, args[1], saving, func(ctx context.Context) (smaller *model.Model, err error) {
				smaller, report, err = model.Shrink(ctx, dev, m, options)
				return smaller, err
			})
			if err != nil {
				return err
			} else if *asJSON {
				return show.JSON(cmd.OutOrStdout(), report)
			}
			printShrunk(cmd, args[1], report)
			return nil
		})
	}
	return cmd
}

func printShrunk(cmd *cobra.Command, path string, report model.ShrinkReport) {
	row := func(name string, c model.Change[int64]) []string {
		return []string{name, show.Count(c.Before), show.Count(c.After)}
	}
	show.Table(cmd.OutOrStdout(), []string{"size", ">before", ">after"}, [][]string{
		row("layers", report.Layers), row("heads", report.Heads), row("feed-forward", report.Hidden), row("weights", report.Weights),
	})
	printChanges(cmd, report.Loss, report.Bytes)
	result(cmd, "%s: %s of the blocks' weights are gone", path, show.Percent(report.Sparsity))
}
