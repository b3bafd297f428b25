package main

import (
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/espalier/espalier/cmd/espalier/internal/show"
	"github.com/espalier/espalier/cuda"
	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/internal/units"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/kernels/device"
	"github.com/espalier/espalier/nn"
	"github.com/espalier/espalier/train"
)

func newPlanCommand() *cobra.Command {
	flags := trainFlags{planning: true}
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
	if err := flags.resolve(cmd); err != nil {
		return err
	}
	if flags.run.World, err = spread.forPlan(&flags.device); err != nil {
		return err
	}
	target, err := device.Describe(flags.device.name, flags.device.options()...)
	if err != nil {
		return err
	}
	info := target.Info()
	note(cmd, "device: %s", describeDevice(info))

	var work job
	switch {
	case flags.corpus.given():
		if work, err = flags.load(cmd); err != nil {
			return err
		}
		defer closeInto(&err, work)
	case flags.corpus.validation.given() || flags.corpus.text.validation != "":
		return fault.Input("validation text needs a corpus: " + corpusHint)
	default:
		work = flags.task.standIn(cmd)
		if err := flags.validBLEU.addTo(&work); err != nil {
			return err
		}
	}
	if work.config.MemoryLimit == 0 {
		if work.config.MemoryLimit, err = machineLimit(flags.device.name, info); err != nil {
			return err
		}
		if info.Kind != "cuda" {
			work.config.MemoryLimit /= int64(work.config.World.Size())
		}
	}
	weights := countWeights(work.model.Parameters())
	note(cmd, "model: %s: %s weights", work.shape, show.Count(weights))
	fit, err := train.Plan(target, work.model, work.source, work.config)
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
		}{info.Kind, info.Precision.String(), weights, flags.run.BatchTokens, fit})
	}
	printFit(cmd, fit, flags.run.BatchTokens)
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

func printFit(cmd *cobra.Command, fit train.Fit, batchTokens int) {
	table := func(heading string, parts []kernels.MemoryPart) {
		var rows [][]string
		for _, part := range parts {
			rows = append(rows, []string{part.Name, units.Bytes(part.Bytes), show.Percent(float64(part.Bytes) / float64(fit.Total))})
		}
		show.Table(cmd.OutOrStdout(), []string{heading, ">memory", ">share"}, rows)
	}
	table("part", append(fit.Parts, kernels.MemoryPart{Name: "total", Bytes: fit.Total}))
	table("largest activations", fit.Largest)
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
