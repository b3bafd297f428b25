package main

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/espalier/espalier/cmd/espalier/internal/option"
	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/model"
	"github.com/espalier/espalier/prune"
	"github.com/espalier/espalier/prune/calibrate"
	"github.com/espalier/espalier/train/recipe"
)

// selectionFlags say what to prune and how. Every command that prunes has them.
type selectionFlags struct {
	sparsity      float64
	config        prune.Config
	overrides     []string
	scores, masks string
}

func (s *selectionFlags) register(flags *pflag.FlagSet) {
	c := &s.config
	flags.Var(option.Share(&s.sparsity), "sparsity", "the share of the matrices' weights to prune, such as 0.9")
	flags.Var(option.Text(&c.Scope, "global|module|erk|normalized"), "scope", "how pruning is shared out among matrices")
	usual, _ := prune.Config{}.Resolve(0) // the zero Config is valid
	flags.Lookup("scope").DefValue = usual.Scope.String()
	flags.Var(option.Text(&c.Criterion, "magnitude|random|saliency|variational|l0"), "criterion", "which weights go first")
	flags.Var(option.Text(&c.Pattern, "PATTERN"), "pattern",
		"unstructured, N:M, 2:4:transposable, block:RxC, rows or columns; the last three may end in :l1 or :l2")
	flags.StringArrayVar(&c.Include, "include", nil, "prune only matrices of this `NAME`, where * is any text; may be repeated")
	flags.StringArrayVar(&c.Exclude, "exclude", nil, "leave matrices of this `NAME` alone; may be repeated")
	flags.StringArrayVar(&s.overrides, "override", nil, "give matrices a sparsity of their own, as `NAME=SHARE`; may be repeated")
	flags.Var(option.Share(&c.Cap), "cap", "the most sparsity for any one matrix")
	flags.StringVar(&s.scores, "scores", "", "rank weights by the tensors of the same names in this safetensors `FILE`")
	flags.StringVar(&s.masks, "masks", "", "first prune what the masks of this model, a `DIR|FILE`, do not keep")
}

// rankingFlags are those of selectionFlags that mean nothing without a sparsity to reach.
var rankingFlags = []string{"scope", "criterion", "pattern", "override", "cap", "scores"}

// resolve returns the config, without a schedule.
func (s *selectionFlags) resolve(cmd *cobra.Command, seed uint64) (c prune.Config, err error) {
	flags := cmd.Flags()
	c = s.config
	c.Seed = seed
	for _, text := range s.overrides {
		at, override := strings.LastIndex(text, "="), prune.Override{}
		if at < 1 || option.Share(&override.Sparsity).Set(text[at+1:]) != nil {
			return c, fault.Input("--override %q must be a name and a share below 1, such as \"embed.*=0.5\"", text)
		}
		override.Name = text[:at]
		c.Overrides = append(c.Overrides, override)
	}
	if s.scores != "" && flags.Changed("criterion") && c.Criterion != prune.Supplied {
		return c, fault.Input("give --scores or --criterion %v, but not both", c.Criterion)
	}
	if s.scores != "" {
		c.Scores, err = model.Scores(cmd.Context(), s.scores)
	}
	if s.masks != "" && err == nil {
		c.Masks, err = model.Masks(cmd.Context(), s.masks)
	}
	return c, err
}

// hasGoal reports whether there is a sparsity to reach: one that was given, or the pattern's own.
func (s *selectionFlags) hasGoal(flags *pflag.FlagSet) bool {
	if flags.Changed("sparsity") {
		return s.sparsity > 0
	}
	_, err := prune.Config{Pattern: s.config.Pattern, Schedule: prune.OneShot{}}.Resolve(0)
	return err == nil
}

// refuseUnused names the first of the flags that is set, though it would have no effect.
func refuseUnused(flags *pflag.FlagSet, why string, names ...string) error {
	for _, name := range names {
		if flags.Changed(name) {
			return fault.Input("--%s would have no effect %s", name, why)
		}
	}
	return nil
}

// pruneFlags are the pruning of a training run.
type pruneFlags struct {
	selection      selectionFlags
	schedule       scheduleFlags
	regrowth       prune.Regrowth
	start, penalty float64
	// oneShot is how a model of --init is pruned before step 1.
	oneShot     calibrate.Method
	calibration model.Calibration
}

var regrowthFlags = []string{"regrow-share", "regrow-every", "regrow-end"}

func (p *pruneFlags) register(flags *pflag.FlagSet) {
	p.selection.register(flags)
	registerMethod(flags, &p.oneShot, "how a pretrained --init is pruned: at once, as by prune, unless this is magnitude or a schedule is given")
	registerCalibrationText(flags, &p.calibration, "the training text")
	p.schedule.register(flags)
	flags.Var(option.Share(&p.start), "start-sparsity", "start with this share pruned, and never hold the rest in memory")
	flags.Var(option.Positive(&p.penalty), "penalty", "variational and l0: how hard weights are pushed toward removal (default 0.2)")
	r := &p.regrowth
	flags.Var(option.Text(&r.Growth, "rigl|set"), "regrow", "once pruned, keep swapping small weights for pruned ones")
	flags.Var(option.Share(&r.Share), "regrow-share", "the share of the remaining weights swapped at first (default 0.3)")
	flags.Var(option.Count(&r.Every, 1), "regrow-every", "steps between swaps (default 100, or fewer on a short run)")
	flags.Var(option.Count(&r.End, 1), "regrow-end", "the step at which swapping ends (default: 3/4 of the way on)")
}

// fill gives a spec its pruning. Where no flag says when to prune, that is left to the recipe.
func (p *pruneFlags) fill(cmd *cobra.Command, spec *recipe.Spec) (err error) {
	if spec.Prune, err = p.resolve(cmd, spec.Seed); err != nil || spec.Prune.Schedule == nil {
		return err
	}
	flags := cmd.Flags()
	spec.Method, spec.Calibration = p.oneShot, p.calibration
	if flags.Changed("criterion") && !flags.Changed("method") && p.calibration.Text == "" {
		spec.Method = calibrate.Magnitude
	}
	if spec.Prune.Regrowth.Growth != 0 || spec.Prune.Start > 0 || slices.ContainsFunc(scheduleFlagNames(), flags.Changed) {
		return nil
	}
	resolved, err := prune.Config{Pattern: spec.Prune.Pattern, Schedule: prune.OneShot{Final: p.selection.sparsity}}.Resolve(0)
	if err == nil {
		spec.Sparsity, spec.Prune.Schedule = resolved.Schedule.(prune.OneShot).Final, nil
	}
	return err
}

// resolve returns the config, whose defaults wait for the length of the run.
func (p *pruneFlags) resolve(cmd *cobra.Command, seed uint64) (prune.Config, error) {
	flags := cmd.Flags()
	if flags.Changed("sparsity") && p.selection.sparsity == 0 && p.selection.masks == "" {
		// The dense run of a comparison differs from the others in this flag alone.
		return prune.Config{}, nil
	}
	c, err := p.selection.resolve(cmd, seed)
	if err != nil {
		return c, err
	}
	c.Regrowth, c.Start, c.Penalty = p.regrowth, p.start, p.penalty
	if c.Regrowth.Growth == 0 {
		err = refuseUnused(flags, "without --regrow", regrowthFlags...)
	} else if flags.Changed("regrow-share") && c.Regrowth.Share == 0 {
		err = fault.Input("--regrow-share must be above 0")
	}
	if err != nil {
		return c, err
	}
	if p.selection.hasGoal(flags) || p.schedule.hasGoal(flags) {
		c.Schedule, err = p.schedule.resolve(flags, p.selection.sparsity, c.Regrowth.Growth != 0 && c.Start == 0)
		return c, err
	}
	if c.Start > 0 {
		return c, refuseUnused(flags, "without --sparsity", slices.Concat(scheduleFlagNames(), sampleTextFlags, []string{"method"})...)
	}
	unused := slices.Concat(scheduleFlagNames(), rankingFlags, sampleTextFlags, []string{"method", "penalty"})
	if c.Masks.Read == nil {
		unused = append(unused, "include", "exclude", "regrow")
	}
	return c, refuseUnused(flags, "without --sparsity", unused...)
}
