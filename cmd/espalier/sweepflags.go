package main

import (
	"cmp"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/espalier/espalier/cmd/espalier/internal/config"
	"github.com/espalier/espalier/cmd/espalier/internal/nearest"
	"github.com/espalier/espalier/cmd/espalier/internal/option"
	"github.com/espalier/espalier/cmd/espalier/internal/sweep"
	"github.com/espalier/espalier/internal/fault"
)

const prunedTable = "pruned"

// sweepAxes are the lists of a sweep, each with the flag of train that it sets.
var sweepAxes = []struct{ list, single, usage string }{
	{"sparsities", "sparsity", "the `SHARE,...` to prune to, where 0 is dense (default 0,0.5,0.8,0.9,0.95,0.98)"},
	{"scopes", "scope", "the `SCOPE,...` to compare (default: --scope)"},
	{"criteria", "criterion", "the `CRITERION,...` to compare (default: --criterion)"},
	{"methods", "method", "or the `METHOD,...` by which to prune --init, as prune does; without training text, no run trains"},
	{"seeds", "seed", "repeat every run with each of `N,...` (default: --seed)"},
}

// sweepFlags are train's flags, and what a sweep adds.
type sweepFlags struct {
	training         *pflag.FlagSet
	pruned           []string
	test             sweep.EvalSet
	jobs             int
	distill, rescore bool
}

// newTrainFlagSet returns train's flags, with none set.
func newTrainFlagSet() *pflag.FlagSet {
	flags := newTrainCommand().Flags()
	flags.SortFlags = false
	return flags
}

func (s *sweepFlags) register(flags *pflag.FlagSet) {
	for _, axis := range sweepAxes {
		flags.StringSlice(axis.list, nil, axis.usage)
	}
	flags.StringArrayVar(&s.pruned, prunedTable, nil, "set a flag for the pruned runs only, as `FLAG=VALUE`; may be repeated")
	flags.BoolVar(&s.distill, "distill", false, "make each seed's dense run the teacher of its pruned runs")
	flags.StringVar(&s.test.Source, "test-src", "", "the `FILE` of source sentences that each model translates at the end")
	flags.StringVar(&s.test.Target, "test-tgt", "", "the `FILE` of their translations")
	flags.StringVar(&s.test.Text, "test-text", "", "or the `FILE` on which a language model's perplexity or a classifier's accuracy is measured")
	s.test.Name, s.jobs = "test", 1
	translating := newTranslateCommand().Flags()
	for _, name := range searchFlags {
		flags.AddFlag(translating.Lookup(name))
	}
	flags.BoolVar(&s.rescore, "rescore", false, "score finished runs again, if the test text or the search has changed")
	flags.Var(option.Count(&s.jobs, 1), "jobs", "how many runs at once; they share --threads")
	s.training = newTrainFlagSet()
	flags.AddFlagSet(s.training)
	flags.Lookup("out").Usage = "the sweep's `DIR`, for a folder of each run and the results"
	for _, name := range flagsNotOfSweeps {
		flags.Lookup(name).Hidden = true
	}
}

var (
	flagsNotOfSweeps = []string{"branch", "profile"}
	searchFlags      = []string{"beam", "length-penalty"} // translate's
	validationFlags  = []string{"valid-src", "valid-tgt", "valid-corpus", "valid-text"}
)

// resolve settles the work. The caller must close the planner.
func (s *sweepFlags) resolve(cmd *cobra.Command) (*sweep.Sweep, *sweepPlanner, error) {
	flags := cmd.Flags()
	path := flags.Lookup(config.Flag).Value.String()
	file, err := config.Load(path)
	if err != nil {
		return nil, nil, err
	}
	all, err := withFile(flags, file, modelTable, prunedTable)
	if err != nil {
		return nil, nil, err
	}
	if err := refuseUnused(flags, "in a sweep", flagsNotOfSweeps...); err != nil {
		return nil, nil, err
	}
	pruned, err := s.resolvePruned(file.Table(prunedTable))
	if err != nil {
		return nil, nil, err
	}
	if keep, err := keptCheckpoints(all.get("out")); err != nil {
		return nil, nil, err
	} else if keep > 0 && all.with(pruned)["keep"] == nil {
		all["keep"] = []string{strconv.Itoa(keep)}
	}
	work := &sweep.Sweep{
		Dir: all.get("out"), Jobs: s.jobs, Rescore: s.rescore, Overwrite: all.get("overwrite") == "true",
		KeepCheckpoints: all.with(pruned)["keep"] != nil,
	}
	threads, _ := strconv.Atoi(all.get("threads")) // It has been checked, if it is set.
	work.Cores = cmp.Or(threads, runtime.GOMAXPROCS(0))
	switch {
	case work.Dir == "":
		return nil, nil, fault.Input("there is no place for the sweep: give --out DIR")
	case s.distill && all.with(pruned)["teacher"] != nil:
		return nil, nil, fault.Input("give --distill or --teacher, but not both")
	}
	if work.Points, err = s.resolvePoints(all.with(pruned)); err != nil {
		return nil, nil, err
	}
	if len(all.only(sampleTextFlags...)) > 0 && len(all.only("methods", "method")) == 0 {
		return nil, nil, fault.Input("sample text would have no effect without --methods")
	}
	planner := newSweepPlanner(all.only(flagNames(s.training)...).without(flagsOfWholeSweep()...), pruned, s.distill)
	if isOneShot(all) {
		work.Plan, err = planner.planOneShot, checkOneShot(all, file)
	} else {
		work.Plan, err = planner.plan, planner.recall(work.Dir)
	}
	if err != nil {
		return nil, nil, err
	}
	if err := s.resolveScoring(cmd, work, planner.recalledFor(true).with(all), planner); err != nil {
		return nil, nil, err
	}
	return work, planner, planner.useModelTable(file, path)
}

// flagsOfWholeSweep are those of train's that the sweep sets for each run.
func flagsOfWholeSweep() []string {
	names := append([]string{"out", "overwrite", config.Flag, "threads", "distill"}, flagsNotOfSweeps...)
	for _, axis := range sweepAxes {
		names = append(names, axis.single)
	}
	return names
}

// resolvePruned returns the flags that only pruned runs have.
func (s *sweepFlags) resolvePruned(table config.File) (flagValues, error) {
	flags := newTrainFlagSet()
	for _, setting := range s.pruned {
		name, value, found := strings.Cut(setting, "=")
		name = strings.ReplaceAll(strings.TrimLeft(name, "-"), "_", "-")
		if !found {
			return nil, fault.Input("--pruned %q must be a flag and its value, such as dropout=0", setting)
		}
		if flags.Lookup(name) == nil {
			return nil, fault.Input("--pruned %q: train has no such flag%s", setting, nearest.Hint(name, flagNames(flags)))
		}
		if err := flags.Set(name, value); err != nil {
			return nil, fault.Input("--pruned: %w", err)
		}
	}
	pruned, err := withFile(flags, table)
	for name := range pruned {
		if slices.Contains(flagsOfWholeSweep(), name) || slices.Contains(validationFlags, name) {
			return nil, fault.Input("--%s is for the whole sweep, so the pruned runs cannot have their own", name)
		}
	}
	return pruned, err
}

// resolvePoints returns the grid, seed by seed, so that a whole curve is there as soon as can be. A scope or criterion
// that is left to train is empty.
func (s *sweepFlags) resolvePoints(all flagValues) (points []sweep.Point, err error) {
	lists := flagValues{
		"sparsity": {"0", "0.5", "0.8", "0.9", "0.95", "0.98"}, "scope": {""}, "criterion": {""},
		"seed": {s.training.Lookup("seed").DefValue},
	}
	if isOneShot(all) {
		lists["sparsity"] = oneShotSparsities(all)
	}
	if len(all.only("methods", "method")) > 0 {
		lists["criterion"] = nil
	}
	scratch := newTrainFlagSet()
	for _, axis := range sweepAxes {
		list, given := all[axis.list]
		switch {
		case given && all[axis.single] != nil:
			return nil, fault.Input("give --%s or --%s, but not both", axis.list, axis.single)
		case given && len(list) == 0:
			return nil, fault.Input("--%s is empty", axis.list)
		case given || all[axis.single] != nil:
			lists[axis.single] = nil
		}
		for _, text := range slices.Concat(list, all[axis.single]) {
			value := scratch.Lookup(axis.single).Value
			if err := value.Set(strings.TrimSpace(text)); err != nil {
				return nil, fault.Input("--%s cannot have %q: %w", axis.list, text, err)
			}
			lists[axis.single] = append(lists[axis.single], value.String())
		}
	}
	var methods []sweep.Method
	for _, criterion := range slices.Concat(lists["criterion"], lists["method"]) {
		for _, scope := range lists["scope"] {
			for _, text := range lists["sparsity"] {
				method := sweep.Method{Scope: scope, Criterion: criterion}
				method.Sparsity, _ = strconv.ParseFloat(text, 64) // It has been checked.
				if (method.Dense() || s.distill) && !slices.Contains(methods, sweep.Method{}) {
					methods = slices.Insert(methods, 0, sweep.Method{})
				}
				if !method.Dense() {
					methods = append(methods, method)
				}
			}
		}
	}
	for _, text := range lists["seed"] {
		seed, _ := strconv.ParseUint(text, 10, 64)
		for _, method := range methods {
			if point := (sweep.Point{Method: method, Seed: seed}); !slices.Contains(points, point) {
				points = append(points, point)
			}
		}
	}
	return points, nil
}
