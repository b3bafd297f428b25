package main

import (
	"math"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/espalier/espalier/cmd/espalier/internal/option"
	"github.com/espalier/espalier/cmd/espalier/internal/show"
	"github.com/espalier/espalier/internal/units"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/nn"
	"github.com/espalier/espalier/prune"
)

// pruneFigures are what both we and bench/torch_peer.py report of repeated pruning.
type pruneFigures struct {
	Weights         int64   `json:"weights"`
	Sparsity        float64 `json:"sparsity"`
	SecondsPerRound float64 `json:"seconds_per_round"` // the median, without the training between
	// Held is the memory above StartBytes after each round, seen from outside. Ours is allocated before
	// the first, so the masks and the pruner's own memory are taken out of StartBytes to show here.
	Held       []int64 `json:"held_bytes_by_round"`
	PeakBytes  int64   `json:"peak_bytes"` // above StartBytes
	StartBytes int64   `json:"start_bytes"`
}

type pruneResult struct {
	benchHeader
	pruneFigures
	MaskBytes    int64 `json:"mask_bytes"`
	ScratchBytes int64 `json:"scratch_bytes"`
	Allocations  int64 `json:"allocations"` // of device memory, after the first round began
}

// growth is the change in memory in use, seen from outside, from the second round to the last. The first
// may still load code.
func (f pruneFigures) growth() int64 { return f.Held[len(f.Held)-1] - f.Held[min(1, len(f.Held)-1)] }

type pruneBench struct {
	benchFlags
	rounds, trainSteps int
	amount             float64
}

func (b *pruneBench) register(flags *pflag.FlagSet) {
	b.amount = 0.02
	flags.Var(option.Count(&b.rounds, 1), "rounds", "the prunes to make")
	flags.Var(option.Share(&b.amount), "amount", "the share of the remaining weights that each takes")
	flags.Var(option.Count(&b.trainSteps, 0), "train-steps", "updates between prunes")
	b.benchFlags.register(flags)
}

func newBenchPruneCommand() *cobra.Command {
	b, scope := pruneBench{rounds: 10}, prune.Global
	cmd := &cobra.Command{Use: "prune", Short: "Measure repeated pruning, as `torch_peer.py prune` does", Args: arguments()}
	asJSON := jsonFlag(cmd)
	cmd.Flags().Var(option.Choice(&scope, prune.Global, prune.Module), "scope", "one ranking of all weights, or one in each matrix")
	b.register(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		dev, err := b.device.open(cmd)
		if err != nil {
			return err
		}
		defer closeInto(&err, dev)
		r, err := b.run(dev, scope)
		if err != nil {
			return err
		}
		if *asJSON {
			return show.JSON(cmd.OutOrStdout(), r)
		}
		result(cmd, "%s, %s weights, %s: %d rounds to sparsity %s, %.2f ms a round",
			b.preset, show.Count(r.Weights), scope, b.rounds, show.Percent(r.Sparsity), 1000*r.SecondsPerRound)
		result(cmd, "masks %s (%.3f bytes a weight), scratch %s, allocations %d",
			units.Bytes(r.MaskBytes), float64(r.MaskBytes)/float64(r.Weights), units.Bytes(r.ScratchBytes), r.Allocations)
		result(cmd, "seen from outside, %s in use at the end, and %s of growth since round %d",
			units.Bytes(r.StartBytes+r.Held[b.rounds-1]), units.Bytes(r.growth()), min(2, b.rounds))
		return nil
	}
	return cmd
}

// manualSchedule is a schedule that gives every matrix a mask, and is never due.
var manualSchedule = prune.OneShot{Final: 0.5, Step: math.MaxInt32}

func (b *pruneBench) run(dev kernels.Device, scope prune.Scope) (r pruneResult, err error) {
	w, err := b.start(dev, prune.Config{Scope: scope, Schedule: manualSchedule}, b.trainSteps > 0)
	if err != nil {
		return r, err
	}
	defer closeInto(&err, w)
	plan, err := w.Plan()
	if err != nil {
		return r, err
	}
	if _, err := w.train(b.trainSteps); err != nil {
		return r, err
	}
	r.benchHeader = newBenchHeader(dev.Info())
	r.MaskBytes, r.ScratchBytes = pruningBytes(plan)
	before, err := settledMemory(dev)
	if err != nil {
		return r, err
	}
	r.StartBytes = before.Outside - r.MaskBytes - r.ScratchBytes

	var seconds []float64
	for range b.rounds {
		start := time.Now()
		if _, err := w.pruner.Prune(prune.Share(b.amount)); err != nil {
			return r, err
		}
		if err := dev.Wait(); err != nil {
			return r, err
		}
		seconds = append(seconds, time.Since(start).Seconds())
		if _, err := w.train(b.trainSteps); err != nil {
			return r, err
		}
		now, err := settledMemory(dev)
		if err != nil {
			return r, err
		}
		r.Held, r.Allocations = append(r.Held, now.Outside-r.StartBytes), now.Allocations-before.Allocations
	}
	slices.Sort(seconds)
	r.SecondsPerRound = (seconds[(b.rounds-1)/2] + seconds[b.rounds/2]) / 2
	report, err := w.pruner.Report()
	if err != nil {
		return r, err
	}
	_, peak, err := outsideMemory(dev)
	r.Weights, r.Sparsity, r.PeakBytes = report.Weights, report.Sparsity, max(peak-r.StartBytes, slices.Max(r.Held))
	return r, err
}

// settledMemory first gives Go's garbage back to the system, as the peer's freed tensors go back. A few
// MiB of it come and go, which would hide growth as often as show it. A GPU's memory needs no such help.
func settledMemory(dev kernels.Device) (kernels.Memory, error) {
	if dev.Info().Kind != "cuda" {
		debug.FreeOSMemory()
	}
	return dev.Memory()
}

// pruningBytes returns what a plan spends on masks, and at most on pruning's scratch: the
// largest of its programs, and all the small figures, of which the pruner's are a part.
func pruningBytes(plan nn.Plan) (masks, scratch int64) {
	for _, graph := range plan.Graphs {
		if strings.HasPrefix(graph.Name, "prune") || strings.HasPrefix(graph.Name, "survey") {
			scratch = max(scratch, graph.Bytes)
		}
	}
	for _, part := range plan.Parts {
		switch part.Name {
		case "masks":
			masks = part.Bytes
		case "tables and figures":
			scratch += part.Bytes
		}
	}
	return masks, scratch
}
