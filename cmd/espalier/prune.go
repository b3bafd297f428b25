package main

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/espalier/espalier/cmd/espalier/internal/config"
	"github.com/espalier/espalier/cmd/espalier/internal/show"
	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/kernels/device"
	"github.com/espalier/espalier/model"
	"github.com/espalier/espalier/prune/calibrate"
)

// oneShotFlags are those of prune.
type oneShotFlags struct {
	options    model.PruneOptions
	selection  selectionFlags
	saving     model.SaveOptions
	where      deviceFlags
	seed       uint64
	configPath string
	dryRun     bool
	asJSON     *bool
}

func newPruneCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "prune MODEL OUT",
		Short: "Prune a model at once, with no training",
		Long: "Prune writes a copy of a model with some of the weights inside its blocks pruned. It runs the model on sample text, a\n" +
			"block at a time, to choose them and to refit the rest. After an interruption, the same command resumes.\n" +
			"The method magnitude reads no text, and also prunes embeddings and the weights of any safetensors file.",
		Example: "  espalier prune HuggingFaceTB/SmolLM2-135M pruned --sparsity 0.5 --calibration train.txt\n" +
			"  espalier prune model.safetensors pruned.safetensors --pattern 2:4 --method magnitude",
		Args: arguments("MODEL", "OUT"),
	}
	var f oneShotFlags
	f.register(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := f.resolve(cmd); err != nil {
			return err
		} else if f.dryRun {
			return f.plan(cmd, args[0])
		}
		return f.where.withModel(cmd, args[0], func(dev kernels.Device, m *model.Model) error { return f.run(cmd, dev, m, args[1]) })
	}
	return cmd
}

func (f *oneShotFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	f.selection.register(flags)
	flags.Lookup("scope").DefValue = ""
	flags.Lookup("scope").Usage += " (default: global for the method auto, else module)"
	registerMethod(flags, &f.options.Method, "how to choose the weights and refit the rest")
	registerCalibration(flags, &f.options.Calibration)
	overwriteFlag(flags, &f.saving.Overwrite)
	registerSeed(flags, &f.seed)
	flags.StringVar(&f.configPath, config.Flag, "", "a TOML `FILE` that sets any of these flags")
	f.where.register(flags)
	flags.BoolVar(&f.dryRun, "dry-run", false, "show the memory that calibration needs, with no weights; --device may be a kind, such as cuda:sm_75")
	f.asJSON = jsonFlag(cmd)
}

func (f *oneShotFlags) resolve(cmd *cobra.Command) error {
	flags, o := cmd.Flags(), &f.options
	file, err := config.Load(f.configPath)
	if err != nil {
		return err
	}
	if err := file.Apply(flags); err != nil {
		return err
	}
	if flags.Changed("criterion") && !flags.Changed("method") {
		o.Method = calibrate.Magnitude
	}
	o.Sparsity, o.MemoryLimit = f.selection.sparsity, f.where.memoryLimit
	if o.Config, err = f.selection.resolve(cmd, f.seed); err != nil || f.selection.hasGoal(flags) {
		return err
	}
	if o.Masks.Read == nil {
		return fault.Input("nothing would be pruned: give a --sparsity above 0, an N:M --pattern, or --masks")
	}
	return refuseUnused(flags, "without --sparsity", rankingFlags...)
}

// chooseMethod refuses flags that the method has no use for.
func (f *oneShotFlags) chooseMethod(cmd *cobra.Command, m *model.Model) (calibrate.Method, error) {
	method, err := f.options.ChooseMethod(m)
	if err != nil || method != calibrate.Magnitude {
		return method, err
	}
	if f.options.Method == calibrate.Auto { // which has fallen back to magnitude
		_, shapeErr := m.Shape()
		settingErr := model.RankingOnly(f.options.Config)
		if cmd.Flags().Changed("method") {
			return method, cmp.Or(settingErr, shapeErr)
		}
		if settingErr == nil {
			note(cmd, "the method is magnitude, which harms a model far more than calibration does: %v", shapeErr)
		}
	}
	return method, refuseUnused(cmd.Flags(), "with the method magnitude", calibrationReading...)
}

func (f *oneShotFlags) run(cmd *cobra.Command, dev kernels.Device, m *model.Model, out string) error {
	if err := model.CheckOutput(m, out, f.saving); err != nil {
		return err
	}
	method, err := f.chooseMethod(cmd, m)
	if err != nil {
		return err
	}
	var report model.PruneReport
	change := func(ctx context.Context) (pruned *model.Model, err error) {
		pruned, report, err = model.Prune(ctx, dev, m, f.options)
		return pruned, err
	}
	if method == calibrate.Magnitude {
		var pruned *model.Model
		if pruned, err = change(cmd.Context()); err == nil {
			err = saveModel(pruned, out, f.saving)
		}
	} else {
		err = calibrateAndSave(cmd, &f.options.Calibration, out, f.saving, change)
	}
	if err != nil {
		return err
	}
	warnOfPrune(cmd, report)
	if *f.asJSON {
		return show.JSON(cmd.OutOrStdout(), report)
	}
	printPruned(cmd, out, report)
	return nil
}

func (f *oneShotFlags) plan(cmd *cobra.Command, name string) (err error) {
	m, err := model.Open(cmd.Context(), name, model.Options{NoWeights: true, OnNotice: noticesOf(cmd)})
	if err != nil {
		return err
	}
	defer closeInto(&err, m)
	if method, err := f.options.ChooseMethod(m); err != nil {
		return err
	} else if method == calibrate.Magnitude {
		return fault.Input("--dry-run is for the methods that calibrate, and the method here is magnitude")
	}
	target, err := device.Describe(f.where.name, f.where.options()...)
	if err != nil {
		return err
	}
	note(cmd, "device: %s", formatDevice(target.Info()))
	noteModel(cmd, m.Network)
	plan, err := model.PlanPrune(target, m, f.options)
	switch limit := f.where.memoryLimit; {
	case err != nil:
		return err
	case limit > 0 && plan.Total > limit:
		return &kernels.OutOfMemoryError{Need: plan.Total, Limit: limit, Parts: plan.Parts, Largest: plan.Largest}
	case *f.asJSON:
		return show.JSON(cmd.OutOrStdout(), plan)
	}
	printParts(cmd, "part", append(plan.Parts, kernels.MemoryPart{Name: "total", Bytes: plan.Total}), plan.Total)
	return nil
}

func warnOfPrune(cmd *cobra.Command, outcome model.PruneReport) {
	for _, left := range outcome.LeftOut {
		note(cmd, "left out %s: %s", left.Name, left.Reason)
	}
	for _, name := range outcome.Event.Emptied {
		note(cmd, "warning: %s has no weights left; --cap or another --scope would keep some", name)
	}
	if outcome.Event.Note != "" {
		note(cmd, "warning: %s", outcome.Event.Note)
	}
	if outcome.Event.Count == 0 {
		note(cmd, "warning: no more weights were pruned, since the file was that sparse already")
	}
}

func printPruned(cmd *cobra.Command, path string, outcome model.PruneReport) {
	var rows [][]string
	for _, t := range outcome.Tensors {
		rows = append(rows, []string{t.Name, showShape(t.Shape), show.Count(t.Weights), show.Count(t.Weights - t.Pruned), show.Percent(t.Sparsity)})
	}
	show.Table(cmd.OutOrStdout(), []string{"tensor", "shape", ">weights", ">kept", ">sparsity"}, rows)
	printChanges(cmd, outcome.Loss, outcome.Bytes)
	result(cmd, "%s: sparsity %s, overall sparsity %s (%s of the %s weights above are pruned)",
		path, show.Percent(outcome.Sparsity), show.Percent(outcome.OverallSparsity), show.Count(outcome.Pruned), show.Count(outcome.Weights))
}
