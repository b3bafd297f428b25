package main

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"

	"github.com/spf13/cobra"

	"github.com/espalier/espalier/cmd/espalier/internal/chart"
	"github.com/espalier/espalier/cmd/espalier/internal/show"
	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/internal/kernelbench"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/train/recipe"
)

type kernelsResult struct {
	benchHeader
	Preset string `json:"preset"`
	*kernelbench.Bench
	Cases []kernelbench.Result `json:"cases"`
}

type kernelsBench struct {
	benchFlags
	only               string
	plot               document
	variants, rehearse bool
}

func newBenchKernelsCommand() *cobra.Command {
	var b kernelsBench
	cmd := &cobra.Command{
		Use: "kernels", Short: "Time each kernel on a preset's shapes, beside the chip's limits", Args: arguments(),
		Example: "  espalier bench kernels --preset base --only '^matmul/'\n" +
			"  espalier bench kernels --preset base --only sweep --plot sparsity.png",
	}
	asJSON := jsonFlag(cmd)
	flags := cmd.Flags()
	flags.StringVar(&b.only, "only", "", "time just the cases whose names match a `REGEXP`")
	b.plot.register(flags, "plot", "", "add a sweep of rows and sparsities, and draw it in a `FILE` that ends in .png, .svg or .pdf", chart.Formats...)
	flags.BoolVar(&b.variants, "variants", true, "on a GPU, also time each variant that could serve a product")
	flags.BoolVar(&b.rehearse, "rehearse", false, "launch each kernel but time none, as under a profiler")
	b.registerSizes(flags)
	b.device.registerChip(flags)
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		only, err := regexp.Compile(b.only)
		if err != nil {
			return fault.Input("--only: %w", err)
		}
		if err := b.plot.check(); err != nil {
			return err
		}
		dev, err := b.device.open(cmd)
		if err != nil {
			return err
		}
		defer closeInto(&err, dev)
		r, err := b.run(cmd, dev, only)
		if err != nil {
			return err
		}
		if *asJSON {
			err = show.JSON(cmd.OutOrStdout(), r)
		} else {
			r.print(cmd)
		}
		return cmp.Or(err, b.draw(r))
	}
	return cmd
}

func (b *kernelsBench) cases(info kernels.Info, only *regexp.Regexp) ([]kernelbench.Case, error) {
	network, err := recipe.Translator(b.preset)
	if err != nil {
		return nil, err
	}
	shape := network.Shape()
	model := kernelbench.Model{
		Width: shape.Width, Hidden: shape.Hidden, Heads: shape.Heads, Vocab: shape.Vocab, Rows: b.batchTokens, Length: b.length,
	}
	cases := kernelbench.Cases(model, info)
	if b.plot.path != "" {
		cases = append(cases, kernelbench.Sweep(model)...)
	}
	example := cases[0].Name
	cases = slices.DeleteFunc(cases, func(c kernelbench.Case) bool { return !only.MatchString(c.Name) })
	switch {
	case len(cases) == 0:
		return nil, fault.Input("--only %q matches no case; their names are like %s", b.only, example)
	case b.plot.path != "" && !slices.ContainsFunc(cases, kernelbench.Case.Swept):
		return nil, fault.Input("--only %q leaves nothing for --plot, which draws the cases with /sweep/ in their names", b.only)
	}
	return cases, b.checkLength()
}

func (b *kernelsBench) run(cmd *cobra.Command, dev kernels.Device, only *regexp.Regexp) (r kernelsResult, err error) {
	info := dev.Info()
	if _, err := profilerOf(dev); err != nil {
		return r, err
	}
	b.rehearse = b.rehearse || simulated(info)
	switch {
	case simulated(info) && os.Getenv("ESPALIER_SIM_DRY") != "1":
		return r, fault.Input("the simulator has no speeds, and can only rehearse: start it with simenv --dry")
	case b.rehearse && b.plot.path != "":
		return r, fault.Input("a rehearsal has no speeds for --plot to draw")
	}
	cases, err := b.cases(info, only)
	if err != nil {
		return r, err
	}
	r.benchHeader, r.Preset = newBenchHeader(info), b.preset
	if r.Bench, err = kernelbench.New(dev, b.rehearse); err != nil {
		return r, err
	}
	if r.NoCuBLAS != "" {
		note(cmd, "warning: cuBLAS is not timed: %s", r.NoCuBLAS)
	}
	note(cmd, "cases to run: %d", len(cases))
	for _, c := range cases {
		measured, err := r.Measure(c, b.variants)
		if err != nil {
			return r, err
		}
		r.Cases = append(r.Cases, measured)
	}
	return r, nil
}

func (r kernelsResult) print(cmd *cobra.Command) {
	header := []string{"case", "kernel", ">µs", ">rate", ">of limit", ">× cuBLAS", "a faster variant"}
	if r.Device != "cuda" {
		header = header[:5]
	}
	var rows [][]string
	wrong := 0
	for _, c := range r.Cases {
		var faster string
		if better, found := c.Better(); found {
			faster = fmt.Sprintf("%s, %.2f×", better.Kernel, c.Seconds/better.Seconds)
			wrong++
		}
		rows = append(rows, []string{
			c.Name, c.Kernel, figure("%.1f", 1e6*c.Seconds, 1), rate(c.Flops, c.Bytes, c.Seconds),
			figure("%.0f%%", 100*c.Share, 1), figure("%.2f", c.CuBLASSeconds, c.Seconds), faster,
		}[:len(header)])
	}
	show.Table(cmd.OutOrStdout(), header, rows)
	if r.Rehearsal {
		result(cmd, "This was a rehearsal: the kernels were launched, and nothing was timed.")
		return
	}
	result(cmd, "limits: %s in a large dense product by %s, and %s in a large copy",
		rate(r.Limits.Flops, 0, 1), r.Limits.FlopsFrom, rate(0, r.Limits.Bytes, 1))
	result(cmd, "Rates count pruned weights too; shares of the limit count only the work that is needed.")
	if wrong > 0 {
		result(cmd, "In %d of %d cases the table chose a slower variant than it might have.", wrong, len(r.Cases))
	}
}

// draw gives each product a panel, and each number of rows a curve.
func (b *kernelsBench) draw(r kernelsResult) error {
	if b.plot.path == "" {
		return nil
	}
	var speeds []chart.Speed
	var title string
	for _, c := range r.Cases {
		if c.Swept() {
			speeds = append(speeds, chart.Speed{Product: c.Op, Rows: c.Rows, Sparsity: c.Sparsity, Flops: c.Flops / c.Seconds})
			title = fmt.Sprintf("%d to %d columns, unstructured masks: %s, %s kernels", c.In, c.Out, r.Chip, r.Kernels)
		}
	}
	return b.plot.write(func(w io.Writer) error { return chart.WriteSpeeds(w, formatOf(b.plot.path), title, speeds) })
}
