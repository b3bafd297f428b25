package main

import (
	"fmt"
	"math"
	"time"

	"github.com/spf13/cobra"

	"github.com/espalier/espalier/cmd/espalier/internal/option"
	"github.com/espalier/espalier/cmd/espalier/internal/show"
	"github.com/espalier/espalier/internal/units"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/prune"
)

const warmUpSteps = 3

type stepResult struct {
	benchHeader
	TokensPerSecond float64 `json:"tokens_per_second"`
	PeakBytes       int64   `json:"peak_bytes"` // seen from outside, above the use before the model was made
	DeviceBytes     int64   `json:"device_bytes"`
	Sparsity        float64 `json:"sparsity"`
	Loss            float64 `json:"loss"`
}

type stepBench struct {
	benchFlags
	steps    int
	sparsity float64
	scope    prune.Scope
}

func newBenchStepCommand() *cobra.Command {
	b := stepBench{steps: 10, scope: prune.Module}
	cmd := &cobra.Command{Use: "step", Short: "Time training updates, as `torch_peer.py step` does", Args: arguments()}
	asJSON := jsonFlag(cmd)
	cmd.Flags().Var(option.Count(&b.steps, 1), "steps", fmt.Sprintf("the updates to time, after %d to warm up", warmUpSteps))
	cmd.Flags().Var(option.Share(&b.sparsity), "sparsity", "prune this share of the weights first")
	cmd.Flags().Var(option.Choice(&b.scope, prune.Global, prune.Module), "scope", "the scope of that pruning")
	b.register(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		dev, err := b.device.open(cmd)
		if err != nil {
			return err
		}
		defer closeInto(&err, dev)
		r, err := b.run(dev)
		if err != nil {
			return err
		}
		if *asJSON {
			return show.JSON(cmd.OutOrStdout(), r)
		}
		result(cmd, "%s at sparsity %s: %s tokens a second, peak memory %s",
			b.recipe, show.Percent(r.Sparsity), show.Count(int(r.TokensPerSecond)), units.Bytes(r.PeakBytes))
		return nil
	}
	return cmd
}

func (b *stepBench) run(dev kernels.Device) (r stepResult, err error) {
	r.benchHeader = newBenchHeader(dev.Info())
	before, _, err := outside(dev)
	if err != nil {
		return r, err
	}
	w, err := b.start(dev, b.scope, true)
	if err != nil {
		return r, err
	}
	defer closeInto(&err, w)
	if b.sparsity > 0 {
		event, err := w.pruner.Prune(prune.Target(b.sparsity))
		if err != nil {
			return r, err
		}
		r.Sparsity = event.Sparsity
	}
	for _, steps := range []int{warmUpSteps, b.steps} {
		start := time.Now()
		if r.Loss, err = w.train(steps); err != nil {
			return r, err
		}
		r.TokensPerSecond = float64(steps*len(w.batch)*b.length) / time.Since(start).Seconds()
	}
	if math.IsNaN(r.Loss) || math.IsInf(r.Loss, 0) {
		return r, fmt.Errorf("the loss is %v, so updates were skipped and their time means nothing", r.Loss)
	}
	plan, err := w.Plan()
	if err != nil {
		return r, err
	}
	_, peak, err := outside(dev)
	r.PeakBytes, r.DeviceBytes = peak-before, plan.Device
	return r, err
}
