package main

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/espalier/espalier/cmd/espalier/internal/chart"
	"github.com/espalier/espalier/cmd/espalier/internal/option"
	"github.com/espalier/espalier/cmd/espalier/internal/show"
	"github.com/espalier/espalier/internal/units"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/kernels/device"
)

// A memoryRun is one program's rounds in one scope.
type memoryRun struct {
	Program string `json:"program"`
	Scope   string `json:"scope"`
	Device  string `json:"device"`
	pruneFigures
	GrowthBytes int64 `json:"growth_bytes"` // from round 2 to the last
	Stopped     bool  `json:"stopped"`      // early, for passing --peer-limit
}

type memoryBench struct {
	pruneBench
	peerFlags
	plot      document
	peerLimit int64
	check     bool
}

func newBenchMemoryCommand() *cobra.Command {
	b := memoryBench{pruneBench: pruneBench{rounds: 200, trainSteps: 1}, peerLimit: 4 << 30}
	cmd := &cobra.Command{
		Use:     "memory",
		Short:   "Train and prune for many rounds, globally and by module, and follow the memory beside PyTorch's",
		Example: "  espalier bench memory --python python3 --plot memory.png",
		Args:    arguments(),
	}
	asJSON, flags := jsonFlag(cmd), cmd.Flags()
	b.plot.register(flags, "plot", "", "draw memory by round in a `FILE` that ends in .png, .svg or .pdf", chart.Formats...)
	b.peerFlags.register(flags)
	flags.Var(option.Bytes(&b.peerLimit), "peer-limit", "stop PyTorch once its pruning has taken this much")
	flags.BoolVar(&b.check, "check", false, "fail if our memory grows after round 2: at all on a GPU, or by 1% on the CPU")
	b.pruneBench.register(flags)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return b.run(cmd, *asJSON) }
	return cmd
}

func (b *memoryBench) run(cmd *cobra.Command, asJSON bool) error {
	if err := b.plot.check(); err != nil {
		return err
	}
	target, err := device.Describe(b.device.name, b.device.options()...)
	if err != nil {
		return err
	}
	info := target.Info()
	programs, err := b.programs(cmd, "prune", b.device, info)
	if err != nil {
		return err
	}
	if len(programs) > 1 {
		programs[1].command = append(programs[1].command, "--stop-bytes", fmt.Sprint(b.peerLimit))
	}
	var runs []memoryRun
	var failures []error // The peer's, which leave our own figures worth showing.
	for i, c := range programs {
		for _, scope := range []string{"global", "module"} {
			note(cmd, "%s, %s: %d rounds", c.name, scope, b.rounds)
			run, err := b.measure(cmd, c, scope)
			switch {
			case err != nil && i == 0:
				return err
			case err != nil:
				failures = append(failures, err)
				continue
			case run.Device != info.Kind:
				failures = append(failures, fmt.Errorf("%s ran on %s and not on %s, so it is left out", c.name, run.Device, info.Kind))
				continue
			case b.check && i == 0 && !run.flat(info):
				failures = append(failures, fmt.Errorf("in the scope %s, memory grew by %s", scope, units.Bytes(run.GrowthBytes)))
			}
			runs = append(runs, run)
		}
	}
	if asJSON {
		failures = append(failures, show.JSON(cmd.OutOrStdout(), struct {
			benchHeader
			Runs []memoryRun `json:"runs"`
		}{newBenchHeader(info), runs}))
	} else {
		printMemoryRuns(cmd, runs)
	}
	return errors.Join(append(failures, b.draw(info, runs))...)
}

func (r memoryRun) flat(info kernels.Info) bool {
	if info.Kind == "cuda" {
		return r.GrowthBytes == 0
	}
	return 100*r.GrowthBytes < r.StartBytes
}

func (b *memoryBench) measure(cmd *cobra.Command, c benchProgram, scope string) (memoryRun, error) {
	run := memoryRun{Program: c.name, Scope: scope}
	c.name += ", " + scope
	err := c.run(cmd, &run, fmt.Sprintf("--scope %s --preset %s --rounds %d --amount %v --train-steps %d --batch-tokens %d --length %d --seed %d",
		scope, b.preset, b.rounds, b.amount, b.trainSteps, b.batchTokens, b.length, b.seed))
	if err == nil && len(run.Held) == 0 {
		err = fmt.Errorf("%s: it reported no rounds", c.name)
	}
	if err != nil {
		return run, err
	}
	run.GrowthBytes, run.Stopped = run.growth(), len(run.Held) < b.rounds
	return run, nil
}

func printMemoryRuns(cmd *cobra.Command, runs []memoryRun) {
	var rows [][]string
	for _, r := range runs {
		rounds, held := fmt.Sprint(len(r.Held)), r.Held[len(r.Held)-1]
		if r.Stopped {
			rounds = "stopped at " + rounds
		}
		rows = append(rows, []string{
			r.Program, r.Scope, rounds, show.Percent(r.Sparsity), fmt.Sprintf("%.2f", 1000*r.SecondsPerRound),
			units.Bytes(held), fmt.Sprintf("%.2f", float64(held)/float64(r.Weights)), units.Bytes(r.GrowthBytes), units.Bytes(r.PeakBytes),
		})
	}
	show.Table(cmd.OutOrStdout(), []string{
		"program", "scope", ">rounds", ">sparsity", ">ms a round", ">held at end", ">bytes a weight", ">growth after 2", ">peak",
	}, rows)
}

func (b *memoryBench) draw(info kernels.Info, runs []memoryRun) error {
	if b.plot.path == "" {
		return nil
	}
	var curves []chart.Curve
	for _, r := range runs {
		name := fmt.Sprintf("%s, %s: %s at round %d", r.Program, r.Scope, units.Bytes(r.Held[len(r.Held)-1]), len(r.Held))
		if r.Stopped {
			name += ", where its peak passed " + units.Bytes(b.peerLimit)
		}
		curves = append(curves, chart.Curve{Name: name, Bytes: r.Held})
	}
	title := fmt.Sprintf("Pruning %g%% of the remaining weights each round\n%s preset, %s weights, on %s",
		100*b.amount, b.preset, show.Count(runs[0].Weights), info.Name)
	axes := chart.Axes{Title: title, X: "Round of pruning", Y: "Memory held for pruning (MiB)"}
	return b.plot.write(func(w io.Writer) error { return chart.Write(w, formatOf(b.plot.path), axes, curves) })
}
