package main

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/espalier/espalier/cmd/espalier/internal/chart"
	"github.com/espalier/espalier/cmd/espalier/internal/option"
	"github.com/espalier/espalier/cmd/espalier/internal/show"
	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/internal/units"
	"github.com/espalier/espalier/kernels/device"
)

// A footprint is the memory of a training step at one sparsity, above that of the process before it made a model.
type footprint struct {
	Sparsity float64 `json:"sparsity"`
	Planned  int64   `json:"planned_bytes"`
	Peak     int64   `json:"peak_bytes"`
	Peer     int64   `json:"peer_peak_bytes,omitempty"`
}

type footprintBench struct {
	benchFlags
	peerFlags
	sparsities []string
	plot       document
}

func newBenchFootprintCommand() *cobra.Command {
	var b footprintBench
	cmd := &cobra.Command{
		Use:     "footprint",
		Short:   "Train from several starting sparsities, and compare planned and measured memory with PyTorch's",
		Example: "  espalier bench footprint --preset base --python python3 --plot footprint.png",
		Args:    arguments(),
	}
	asJSON, flags := jsonFlag(cmd), cmd.Flags()
	flags.StringSliceVar(&b.sparsities, "sparsities", []string{"0", "0.5", "0.7", "0.8", "0.9", "0.95"}, "the `LIST` of sparsities to start from")
	b.plot.register(flags, "plot", "", "draw memory by sparsity in a `FILE` that ends in .png, .svg or .pdf", chart.Formats...)
	b.peerFlags.register(flags)
	b.benchFlags.register(flags)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return b.run(cmd, *asJSON) }
	return cmd
}

func (b *footprintBench) run(cmd *cobra.Command, asJSON bool) error {
	points := make([]footprint, len(b.sparsities))
	for i, text := range b.sparsities {
		if err := option.Share(&points[i].Sparsity).Set(text); err != nil {
			return fault.Input("--sparsities: %q: %w", text, err)
		}
	}
	target, err := device.Describe(b.device.name, b.device.options()...)
	if err = errors.Join(err, b.plot.check()); err != nil {
		return err
	}
	info := target.Info()
	programs, err := b.programs(cmd, "step", b.device, info)
	if err != nil {
		return err
	}
	for i := range points {
		if err := b.measure(cmd, programs, info.Kind, &points[i]); err != nil {
			return err
		}
	}
	if asJSON {
		err = show.JSON(cmd.OutOrStdout(), struct {
			benchHeader
			Points []footprint `json:"points"`
		}{newBenchHeader(info), points})
	} else {
		printFootprints(cmd, points)
	}
	if b.plot.path == "" {
		return err
	}
	title := fmt.Sprintf("The memory of a training step\n%s preset, %s tokens, on %s", b.preset, show.Count(b.batchTokens), info.Name)
	return errors.Join(err, b.plot.write(func(w io.Writer) error {
		return chart.Write(w, formatOf(b.plot.path), chart.Axes{Title: title, X: "Sparsity (%)", Y: "Memory (MiB)"}, footprintCurves(points))
	}))
}

func (b *footprintBench) measure(cmd *cobra.Command, programs []benchProgram, kind string, point *footprint) error {
	for i, c := range programs {
		note(cmd, "%s at sparsity %s", c.name, show.Percent(point.Sparsity))
		var step stepResult
		sparsityFlag := "--sparsity" // the peer's
		if i == 0 {
			sparsityFlag = "--untimed-steps 1 --start-sparsity"
		}
		err := c.run(cmd, &step, fmt.Sprintf("%s %v --steps 1 --preset %s --batch-tokens %d --length %d --seed %d",
			sparsityFlag, point.Sparsity, b.preset, b.batchTokens, b.length, b.seed))
		switch {
		case err != nil:
			return err
		case step.Device != kind:
			return fmt.Errorf("%s ran on %s and not on %s", c.name, step.Device, kind)
		case i == 0:
			point.Planned, point.Peak = step.DeviceBytes, step.PeakBytes
		default:
			point.Peer = step.PeakBytes
		}
	}
	return nil
}

func printFootprints(cmd *cobra.Command, points []footprint) {
	var rows [][]string
	for _, p := range points {
		row := []string{show.Percent(p.Sparsity), units.Bytes(p.Planned), units.Bytes(p.Peak), "", ""}
		if p.Peer > 0 {
			row[3], row[4] = units.Bytes(p.Peer), show.Percent(float64(p.Peak)/float64(p.Peer))
		}
		rows = append(rows, row)
	}
	show.Table(cmd.OutOrStdout(), []string{">sparsity", ">planned", ">measured", ">PyTorch", ">ours to theirs"}, rows)
}

func footprintCurves(points []footprint) []chart.Curve {
	curves := []chart.Curve{{Name: "espalier, measured"}, {Name: "espalier, planned"}, {Name: "PyTorch, measured"}}
	if points[0].Peer == 0 {
		curves = curves[:2]
	}
	for _, p := range points {
		for i := range curves {
			curves[i].X, curves[i].Bytes = append(curves[i].X, 100*p.Sparsity), append(curves[i].Bytes, []int64{p.Peak, p.Planned, p.Peer}[i])
		}
	}
	return curves
}
