package main

import (
	"cmp"
	"errors"
	"maps"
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
	"github.com/espalier/espalier/internal/lines"
	"github.com/espalier/espalier/prune"
)

const prunedTable = "pruned"

// sweepAxes are the lists of a sweep, each with the flag of train that it sets.
var sweepAxes = []struct{ list, single, usage string }{
	{"sparsities", "sparsity", "the `SHARE,...` to prune to, where 0 is dense (default 0,0.5,0.8,0.9,0.95,0.98)"},
	{"scopes", "scope", "the `SCOPE,...` to compare (default: --scope)"},
	{"criteria", "criterion", "the `CRITERION,...` to compare (default: --criterion)"},
	{"seeds", "seed", "repeat every run with each of `N,...` (default: --seed)"},
}

// sweepFlags are train's flags, and what a sweep adds.
type sweepFlags struct {
	training         *pflag.FlagSet
	pruned           []string
	test             sweep.Exam
	beam, jobs       int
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
	s.test.Name, s.beam, s.jobs = "test", 1, 1
	flags.Var(option.Count(&s.beam, 1), "beam", "the width of the search for those, and for the validation text")
	flags.BoolVar(&s.rescore, "rescore", false, "score finished runs again, if the test text or --beam has changed")
	flags.Var(option.Count(&s.jobs, 1), "jobs", "how many runs at once; they share --threads")
	s.training = newTrainFlagSet()
	flags.AddFlagSet(s.training)
	flags.Lookup("out").Usage = "the sweep's `DIR`, for a folder of each run and the results"
	for _, name := range flagsNotOfSweeps {
		flags.Lookup(name).Hidden = true
	}
}

var flagsNotOfSweeps = []string{"branch", "profile"}

// flagValues are the flags that have been set, as a command line would give them.
type flagValues map[string][]string

func valuesOf(flags *pflag.FlagSet) flagValues {
	all := flagValues{}
	flags.VisitAll(func(flag *pflag.Flag) {
		if list, isList := flag.Value.(pflag.SliceValue); flag.Changed && isList {
			all[flag.Name] = list.GetSlice()
		} else if flag.Changed {
			all[flag.Name] = []string{flag.Value.String()}
		}
	})
	return all
}

func (v flagValues) get(name string) string { return strings.Join(v[name], ",") }

// with returns v, overruled by other. That also unsets a flag for which other has an alternative.
func (v flagValues) with(other flagValues) flagValues {
	alternatives := [][2]string{{"steps", "epochs"}}
	for _, axis := range sweepAxes {
		alternatives = append(alternatives, [2]string{axis.list, axis.single})
	}
	merged := maps.Clone(v)
	for _, pair := range alternatives {
		if other[pair[0]] != nil || other[pair[1]] != nil {
			merged = merged.without(pair[:]...)
		}
	}
	maps.Copy(merged, other)
	return merged
}

func (v flagValues) without(names ...string) flagValues {
	rest := maps.Clone(v)
	maps.DeleteFunc(rest, func(name string, _ []string) bool { return slices.Contains(names, name) })
	return rest
}

func (v flagValues) only(names ...string) flagValues {
	return v.without(slices.Collect(maps.Keys(v.without(names...)))...)
}

func (v flagValues) arguments() []string {
	all := []string{}
	for _, name := range slices.Sorted(maps.Keys(v)) {
		for _, value := range v[name] {
			all = append(all, "--"+name+"="+value)
		}
	}
	return all
}

func flagNames(flags *pflag.FlagSet) (names []string) {
	flags.VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
	return names
}

// withFile returns the flags that were typed over those that a file sets.
func withFile(flags *pflag.FlagSet, file config.File, tables ...string) (flagValues, error) {
	typed := valuesOf(flags)
	err := file.Apply(flags, tables...)
	return valuesOf(flags).with(typed), err
}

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
	work := &sweep.Sweep{Dir: all.get("out"), Jobs: s.jobs, Rescore: s.rescore, KeepCheckpoints: all.with(pruned)["keep"] != nil}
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
	planner := newSweepPlanner(all.only(flagNames(s.training)...).without(flagsOfWholeSweep()...), pruned, s.distill)
	if err := s.resolveScoring(cmd, work, all, planner); err != nil {
		return nil, nil, err
	}
	work.Plan = planner.plan
	return work, planner, planner.useModelTable(file, path)
}

// flagsOfWholeSweep are those of train's that the sweep sets for each run.
func flagsOfWholeSweep() []string {
	names := append([]string{"out", config.Flag, "threads"}, flagsNotOfSweeps...)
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
		if slices.Contains(flagsOfWholeSweep(), name) || slices.Contains([]string{"valid-src", "valid-tgt", "valid-corpus"}, name) {
			return nil, fault.Input("--%s is for the whole sweep, so the pruned runs cannot have their own", name)
		}
	}
	return pruned, err
}

// resolvePoints returns the grid, seed by seed, so that a whole curve is there as soon as can be.
func (s *sweepFlags) resolvePoints(all flagValues) (points []sweep.Point, err error) {
	lists := flagValues{
		"sparsity": {"0", "0.5", "0.8", "0.9", "0.95", "0.98"}, "scope": {s.training.Lookup("scope").DefValue},
		"criterion": {prune.Magnitude.String()}, "seed": {s.training.Lookup("seed").DefValue},
	}
	if all["scores"] != nil {
		lists["criterion"] = []string{prune.Supplied.String()}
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
	for _, criterion := range lists["criterion"] {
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

// resolveScoring checks the text that the models are scored on, so that no fault in it waits for the first of them.
func (s *sweepFlags) resolveScoring(cmd *cobra.Command, work *sweep.Sweep, all flagValues, planner *sweepPlanner) (err error) {
	for _, exam := range []sweep.Exam{{Name: "valid", Source: all.get("valid-src"), Target: all.get("valid-tgt")}, s.test} {
		if exam == (sweep.Exam{Name: exam.Name}) {
			continue
		}
		if err := checkExam(exam); err != nil {
			return err
		}
		work.Exams = append(work.Exams, exam)
	}
	if all["valid-corpus"] != nil {
		note(cmd, "--valid-corpus gives a validation loss; for validation BLEU too, give --valid-src with --valid-tgt")
	} else if len(work.Exams) == 0 {
		return fault.Input("there is nothing to compare the runs by: give --valid-src with --valid-tgt, or --test-src with --test-tgt")
	}
	work.Beam, work.DeviceFlags = s.beam, all.only("device", "precision", "memory-limit").arguments()
	work.Scoring = sweep.Settings{"beam": strconv.Itoa(s.beam)}
	for name, path := range all.only("test-src", "test-tgt", "test-text") {
		if work.Scoring[name], err = planner.identify(path[0]); err != nil {
			return err
		}
	}
	return nil
}

func checkExam(exam sweep.Exam) error {
	if exam.Source == "" || exam.Target == "" {
		return fault.Input("--%[1]s-src and --%[1]s-tgt need each other", exam.Name)
	}
	sources, sourceErr := lines.ReadFile(exam.Source)
	targets, targetErr := lines.ReadFile(exam.Target)
	if err := errors.Join(sourceErr, targetErr); err != nil {
		return err
	}
	sources, targets = withoutBlankTail(sources, len(targets)), withoutBlankTail(targets, len(sources))
	if len(sources) != len(targets) || len(sources) == 0 {
		return fault.Input("%s has %d lines and %s has %d, but they need the same number, above 0",
			exam.Source, len(sources), exam.Target, len(targets))
	}
	return nil
}
