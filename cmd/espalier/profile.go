package main

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/espalier/espalier/cmd/espalier/internal/show"
	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/kernels"
)

// noFigure stands in a table for what does not apply, or was not measured.
const noFigure = "-"

// simulated reports whether a device's times mean nothing.
func simulated(info kernels.Info) bool { return strings.HasPrefix(info.Name, "Simulated") }

func profileFlag(flags *pflag.FlagSet, variable *bool) {
	flags.BoolVar(variable, "profile", false, "list the time of each op, with its rate and the kernel that ran")
}

func profilerOf(dev kernels.Device) (kernels.Profiler, error) {
	profiler, ok := dev.(kernels.Profiler)
	if !ok {
		return nil, fault.Input("the %s device cannot time its ops: use --device cpu or cuda", dev.Info().Kind)
	}
	return profiler, nil
}

// profiled runs work, and returns its profile if one is wanted, even when it fails.
func profiled(dev kernels.Device, wanted bool, work func() error) ([]kernels.ProfileLine, error) {
	if !wanted {
		return nil, work()
	}
	profiler, err := profilerOf(dev)
	if err != nil {
		return nil, err
	}
	profiler.StartProfile()
	err = work()
	lines := profiler.StopProfile()
	if simulated(dev.Info()) {
		for i := range lines {
			lines[i].Time = 0
		}
	}
	return lines, err
}

func printProfile(w io.Writer, lines []kernels.ProfileLine) {
	var total time.Duration
	for _, line := range lines {
		total += line.Time
	}
	var rows [][]string
	for _, line := range lines {
		seconds := line.Time.Seconds()
		rows = append(rows, []string{
			line.Op, line.Kernel, show.Count(line.Calls), figure("%.2f", 1e3*seconds, 1),
			figure("%.1f%%", 100*seconds, total.Seconds()), rate(line.Flops, line.Bytes, seconds),
		})
	}
	if len(rows) > 0 {
		rows = append(rows, []string{"all", "", "", figure("%.2f", 1e3*total.Seconds(), 1), "", ""})
		show.Table(w, []string{"op", "kernel", ">calls", ">ms", ">share", ">rate"}, rows)
	}
}

// figure formats a quotient, unless a part of it is missing.
func figure(format string, dividend, divisor float64) string {
	if dividend == 0 || divisor == 0 {
		return noFigure
	}
	return fmt.Sprintf(format, dividend/divisor)
}

// rate is that of the arithmetic if there is any to count, and else of the bytes.
func rate(flops, bytes, seconds float64) string {
	switch {
	case flops >= 1e13*seconds && flops > 0:
		return figure("%.1f TFLOP/s", flops/1e12, seconds)
	case flops > 0:
		return figure("%.0f GFLOP/s", flops/1e9, seconds)
	}
	return figure("%.1f GB/s", bytes/1e9, seconds)
}
