package main

import (
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/espalier/espalier/cmd/espalier/internal/option"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/kernels/device"
	"github.com/espalier/espalier/train/dist/ranks"
)

// deviceFlags say where a command computes.
type deviceFlags struct {
	name        string
	precision   kernels.Precision
	threads     int
	memoryLimit int64
}

func (d *deviceFlags) register(flags *pflag.FlagSet) {
	d.registerChip(flags)
	flags.Var(option.Bytes(&d.memoryLimit), "memory-limit", "the most memory to use, such as 4GiB (default: what is free)")
}

func (d *deviceFlags) registerChip(flags *pflag.FlagSet) {
	flags.StringVar(&d.name, "device", "auto", "the `DEVICE` to use: auto, cpu, cuda or cuda:N")
	registerPrecision(flags, &d.precision, "the arithmetic of matrix products")
	flags.Var(option.Count(&d.threads, 0), "threads", "threads on the CPU (default: one for each core)")
}

func registerPrecision(flags *pflag.FlagSet, precision *kernels.Precision, usage string) {
	flags.Var(option.Choice(precision, kernels.AutoPrecision, kernels.BF16, kernels.FP16, kernels.FP32), "precision", usage)
}

func (d *deviceFlags) options() []device.Option {
	options := []device.Option{device.WithPrecision(d.precision)}
	if d.threads > 0 { // Otherwise a rank has its share of the cores.
		options = append(options, device.WithThreads(d.threads))
	}
	return options
}

// open opens the device, and says in one line which it is and why.
func (d *deviceFlags) open(cmd *cobra.Command) (kernels.Device, error) { return d.openOn(cmd, nil) }

// openOn is open for a rank of a world, if there is one.
func (d *deviceFlags) openOn(cmd *cobra.Command, world *ranks.World) (kernels.Device, error) {
	warnings := device.WithWarnings(func(message string) { note(cmd, "warning: %s", message) })
	dev, err := world.Open(d.name, append(d.options(), warnings)...)
	if err != nil {
		return nil, err
	}
	note(cmd, "device: %s", formatDevice(dev.Info()))
	return dev, nil
}

func formatDevice(info kernels.Info) string {
	text := fmt.Sprintf("%s (%s, %s kernels, %s", info.Kind, info.Name, info.Kernels, info.Precision)
	if info.Threads > 0 {
		text += fmt.Sprintf(", threads: %d", info.Threads)
	}
	text += ")"
	if info.Reason != "" {
		text += "; " + info.Reason
	}
	return text
}
