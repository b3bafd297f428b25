package main

import (
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/espalier/espalier/cmd/espalier/internal/show"
	"github.com/espalier/espalier/cuda"
	"github.com/espalier/espalier/internal/units"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/kernels/device"
	"github.com/espalier/espalier/model"
	"github.com/espalier/espalier/nn"
	"github.com/espalier/espalier/train"
	"github.com/espalier/espalier/train/recipe"
)

func newPlanCommand() *cobra.Command {
	flags := trainFlags{spec: recipe.Spec{NoWeights: true}}
	cmd := &cobra.Command{
		Use:     "plan",
		Short:   "Show the memory that train would use, without allocating it or needing the GPU",
		Example: "  espalier plan --preset base --batch-tokens 8192 --device cuda:sm_75 --memory-limit 4GiB",
		Args:    arguments(),
	}
	asJSON := jsonFlag(cmd)
	flags.register(cmd.Flags())
	var spread rankFlags
	spread.register(cmd.Flags())
	cmd.Flags().Lookup("device").Usage += ", or a kind of GPU such as cuda:sm_90"
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return runPlan(cmd, &flags, &spread, *asJSON) }
	return cmd
}

func runPlan(cmd *cobra.Command, flags *trainFlags, spread *rankFlags, asJSON bool) (err error) {
	resolved, err := flags.resolve(cmd)
	if err != nil {
		return err
	}
	if resolved.World, err = spread.forPlan(&flags.device); err != nil {
		return err
	}
	target, err := device.Describe(flags.device.name, flags.device.options()...)
	if err != nil {
		return err
	}
	info := target.Info()
	note(cmd, "device: %s", formatDevice(info))

	load := resolved.Load
	if resolved.Data == (model.Data{}) {
		load = resolved.StandIn
	}
	work, err := load()
	if err != nil {
		return err
	}
	defer closeInto(&err, work)
	if work.Config.MemoryLimit == 0 {
		if work.Config.MemoryLimit, err = machineLimit(flags.device.name, info); err != nil {
			return err
		}
		if info.Kind != "cuda" {
			work.Config.MemoryLimit /= int64(work.Config.World.Size())
		}
	}
	weights := noteModel(cmd, work.Network)
	fit, err := train.Plan(target, work.Network, work.Source, work.Config)
	if err != nil {
		return err
	}
	if asJSON {
		return show.JSON(cmd.OutOrStdout(), struct {
			Device      string `json:"device"`
			Precision   string `json:"precision"`
			Weights     int64  `json:"weights"`
			BatchTokens int    `json:"batch_tokens"`
			train.Fit
		}{info.Kind, info.Precision.String(), weights, resolved.BatchTokens, fit})
	}
	if size := work.Config.World.Size(); size > 1 {
		note(cmd, "ranks: %d, of which this is the plan of rank 0", size)
	}
	printFit(cmd, fit, resolved.BatchTokens)
	return nil
}

// machineLimit returns the memory that a device of this machine offers, or 0 for a kind of GPU. To ask
// what is free on a GPU would take a context, and so memory there: all of it counts instead.
func machineLimit(name string, info kernels.Info) (limit int64, err error) {
	if info.Kind != "cuda" {
		dev, openErr := device.Open(info.Kind)
		if openErr != nil {
			return 0, openErr
		}
		defer closeInto(&err, dev)
		return nn.MemoryLimit(dev, 0)
	}
	index := 0
	if _, which, named := strings.Cut(name, ":"); named {
		if index, err = strconv.Atoi(which); err != nil {
			return 0, nil
		}
	}
	gpus, err := cuda.Devices()
	if err != nil {
		return 0, err
	}
	return gpus[index].Memory, nil
}

func printParts(cmd *cobra.Command, heading string, parts []kernels.MemoryPart, total int64) {
	var rows [][]string
	for _, part := range parts {
		rows = append(rows, []string{part.Name, units.Bytes(part.Bytes), show.Percent(float64(part.Bytes) / float64(total))})
	}
	show.Table(cmd.OutOrStdout(), []string{heading, ">memory", ">share"}, rows)
}

func printFit(cmd *cobra.Command, fit train.Fit, batchTokens int) {
	printParts(cmd, "part", append(fit.Parts, kernels.MemoryPart{Name: "total", Bytes: fit.Total}), fit.Total)
	printParts(cmd, "largest activations", fit.Largest, fit.Total)
	result(cmd, "%s tokens an update: %s", show.Count(batchTokens), fit)
	switch {
	case fit.Limit == 0:
		result(cmd, "give --memory-limit to see the largest batch that fits")
	case fit.LargestBatch == 0:
		result(cmd, "no batch fits in one piece without recomputing")
	default:
		result(cmd, "the largest batch that fits in one piece is %s tokens", show.Count(fit.LargestBatch))
	}
}
