package main

import (
	"fmt"
	"math"
	"time"

	"github.com/spf13/cobra"

	"github.com/espalier/espalier/cmd/espalier/internal/option"
	"github.com/espalier/espalier/cmd/espalier/internal/show"
	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/internal/units"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/prune"
)

type stepResult struct {
	benchHeader
	TokensPerSecond float64 `json:"tokens_per_second"`
	PeakBytes       int64   `json:"peak_bytes"` // seen from outside, above the use before the model was made
	DeviceBytes     int64   `json:"device_bytes"`
	Sparsity        float64 `json:"sparsity"`
	Loss            float64 `json:"loss"`
	Ranks           int     `json:"ranks,omitempty"`
	SentBytes       int64   `json:"sent_bytes,omitempty"` // by a rank, for one update

	Profile []kernels.ProfileLine `json:"profile,omitempty"`
}

type stepBench struct {
	benchFlags
	steps, warmUp int
	sparsity      float64
	pruning       prune.Config
	profile       bool
}

func newBenchStepCommand() *cobra.Command {
	b := stepBench{steps: 10, warmUp: 3, pruning: prune.Config{Scope: prune.Module}}
	cmd := &cobra.Command{Use: "step", Short: "Time training updates, as `torch_peer.py step` does", Args: arguments()}
	asJSON := jsonFlag(cmd)
	cmd.Flags().Var(option.Count(&b.steps, 1), "steps", "the updates to time")
	cmd.Flags().Var(option.Count(&b.warmUp, 1), "untimed-steps", "the updates to make before those, to warm up")
	cmd.Flags().Var(option.Share(&b.sparsity), "sparsity", "prune this share of the weights first")
	cmd.Flags().Var(option.Share(&b.pruning.Start), "start-sparsity", "start with this share pruned, and hold only the rest")
	cmd.Flags().Var(option.Choice(&b.pruning.Scope, prune.Global, prune.Module), "scope", "the scope of that pruning")
	cmd.Flags().Var(option.Text(&b.pruning.Pattern, "PATTERN"), "pattern", "the shape of that pruning, such as 2:4 or block:64x64")
	profileFlag(cmd.Flags(), &b.profile)
	b.register(cmd.Flags())
	var spread rankFlags
	spread.registerDevices(cmd.Flags())
	check := func() error {
		if cmd.Flags().Changed("pattern") && b.sparsity == 0 {
			return fault.Input("--pattern would have no effect without --sparsity")
		}
		return nil
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return spread.each(cmd, &b.device, check, func(own rank) error { return b.show(own, *asJSON) })
	}
	return cmd
}

// show runs one rank, on a copy of the flags.
func (b stepBench) show(own rank, asJSON bool) (err error) {
	dev, err := own.open()
	if err != nil {
		return err
	}
	defer closeInto(&err, dev)
	b.world = own.world
	r, err := b.run(dev)
	if err != nil {
		return err
	}
	if asJSON {
		return show.JSON(own.cmd.OutOrStdout(), r)
	}
	printProfile(own.cmd.OutOrStdout(), r.Profile)
	result(own.cmd, "%s at sparsity %s: %s tokens a second, peak memory %s",
		b.preset, show.Percent(r.Sparsity), show.Count(int(r.TokensPerSecond)), units.Bytes(r.PeakBytes))
	if r.Ranks > 0 {
		result(own.cmd, "each of %d ranks sends %s of gradients an update", r.Ranks, units.Bytes(r.SentBytes))
	}
	return nil
}

func (b *stepBench) run(dev kernels.Device) (r stepResult, err error) {
	r.benchHeader = newBenchHeader(dev.Info())
	before, _, err := outsideMemory(dev)
	if err != nil {
		return r, err
	}
	if b.sparsity > 0 {
		b.pruning.Schedule = prune.OneShot{Final: b.sparsity}
	}
	w, err := b.start(dev, b.pruning, true)
	if err != nil {
		return r, err
	}
	defer closeInto(&err, w)
	if event, err := w.pruner.AfterUpdate(0); err != nil {
		return r, err
	} else if event != nil {
		r.Sparsity = event.Sparsity
	}
	for _, steps := range []int{b.warmUp, b.steps} {
		start, sent := time.Now(), w.sent()
		if r.Loss, err = w.train(steps); err != nil {
			return r, err
		}
		r.TokensPerSecond = float64(steps*len(w.batch)*b.length) / time.Since(start).Seconds()
		r.SentBytes = (w.sent() - sent) / int64(steps)
	}
	if w.group != nil {
		r.Ranks = b.world.Size()
	}
	if b.profile { // on steps of its own, since it slows a GPU down
		r.Profile, err = profiled(dev, true, func() error {
			_, err := w.train(b.steps)
			return err
		})
		if err != nil {
			return r, err
		}
	}
	if len(w.own) > 0 && (math.IsNaN(r.Loss) || math.IsInf(r.Loss, 0)) {
		return r, fmt.Errorf("the loss is %v, so updates were skipped and their time means nothing", r.Loss)
	}
	plan, err := w.Plan()
	if err != nil {
		return r, err
	}
	_, peak, err := outsideMemory(dev)
	r.PeakBytes, r.DeviceBytes = peak-before, plan.Device
	return r, err
}
