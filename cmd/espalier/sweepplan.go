package main

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/espalier/espalier/cmd/espalier/internal/config"
	"github.com/espalier/espalier/cmd/espalier/internal/sweep"
	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/nn"
	"github.com/espalier/espalier/prune"
	"github.com/espalier/espalier/train"
	"github.com/espalier/espalier/train/recipe"
)

// flagsOfNoConsequence may change in the course of a sweep, as they may in that of a run.
var flagsOfNoConsequence = []string{
	"log-every", "valid-bleu", "save-every", "keep", "valid-every", "device", "devices", "memory-limit", "cache-dir", "debug",
	"rank-timeout", "max-restarts", "format",
}

// A sweepPlanner turns a point of a sweep into flags for train, and has train's own code check them.
type sweepPlanner struct {
	common, pruned flagValues
	distill        bool
	pruning        []string // the names of the flags that only pruning reads

	// train would refuse the sweep's config file, so it is given an excerpt with the model's table.
	original, excerpt string
	model             map[string]string

	recalled   map[bool]flagValues // from the dense runs that have begun, and from the pruned ones
	identities map[string]string   // by path
}

func newSweepPlanner(common, pruned flagValues, distill bool) *sweepPlanner {
	return &sweepPlanner{
		common: flagValues{"keep": {"1"}}.with(common), pruned: pruned, distill: distill,
		pruning: pruningFlags(), identities: map[string]string{}, recalled: map[bool]flagValues{},
	}
}

func (p *sweepPlanner) useModelTable(file config.File, path string) error {
	text, err := file.Excerpt(modelTable)
	if text == "" {
		return err
	}
	excerpt, err := os.CreateTemp("", "espalier-model-*.toml")
	if err != nil {
		return err
	}
	p.original, p.excerpt, p.model = path, excerpt.Name(), file.Table(modelTable).Values()
	p.common[config.Flag] = []string{p.excerpt}
	_, err = excerpt.WriteString(text)
	return errors.Join(err, excerpt.Close())
}

func (p *sweepPlanner) Close() error { return os.RemoveAll(p.excerpt) }

func (p *sweepPlanner) plan(point sweep.Point) (sweep.Plan, error) {
	values := p.recalledFor(point.Dense()).with(p.common).with(flagValues{"seed": {fmt.Sprint(point.Seed)}})
	if point.Dense() {
		values = values.without(p.pruning...)
		if p.distill {
			values = values.without("teacher-share")
		}
	} else {
		values = values.with(p.pruned).with(flagValues{"sparsity": {fmt.Sprint(point.Sparsity)}, "scope": strings.Fields(point.Scope)})
		values = values.with(flagsOfCriterion(point.Criterion, values["init"] != nil))
		if !calibrates(point.Criterion) {
			values = values.without(sampleTextFlags...)
		}
	}
	values = withoutIdlePenalty(values)
	plan := sweep.Plan{Point: point, Flags: values.arguments(), Distill: p.distill && !point.Dense()}
	err := p.resolve(&plan, values)
	if err != nil && p.excerpt != "" && strings.Contains(err.Error(), p.excerpt) {
		return plan, fault.Input("%s", strings.ReplaceAll(err.Error(), p.excerpt, p.original))
	} else if err != nil {
		return plan, fmt.Errorf("%s: %w", point, err)
	}
	return plan, nil
}

// withoutIdlePenalty lets a sweep with a penalty compare criteria that have none.
func withoutIdlePenalty(values flagValues) flagValues {
	var criterion prune.Criterion
	if criterion.UnmarshalText([]byte(values.get("criterion"))) == nil && criterion.Noise() != 0 {
		return values
	}
	return values.without("penalty")
}

// resolve fills in what depends on the defaults of train.
func (p *sweepPlanner) resolve(plan *sweep.Plan, values flagValues) (err error) {
	var flags trainFlags
	cmd := new(cobra.Command)
	cmd.SetErr(io.Discard)
	cmd.SetContext(context.Background())
	flags.register(cmd.Flags())
	checked := values.only(flagNames(cmd.Flags())...)
	if plan.Distill { // The teacher is not there yet.
		checked = checked.without("teacher-share")
	}
	if err := cmd.ParseFlags(checked.arguments()); err != nil {
		return fault.Input("%w", err)
	}
	flags.spec.NoWeights = true
	resolved, err := flags.resolve(cmd)
	if err != nil {
		return err
	}
	if err := resolved.Data.Require(); err != nil {
		return err
	}
	s := &flags.spec // The flags then show what the preset has filled in.
	s.Preset, s.Steps, s.Epochs, s.BatchTokens = resolved.Preset, resolved.Steps, resolved.Epochs, resolved.BatchTokens
	s.Rate, s.Warmup, s.Clip, s.Reading.Vocab = resolved.Rate, resolved.Warmup, cmp.Or(resolved.Clip, s.Clip), resolved.Reading.Vocab
	flags.decay, flags.scaleDropout = string(cmp.Or(resolved.Decay, train.InverseSqrt)), *cmp.Or(resolved.ScaleDropout, new(false))
	if adam, isAdam := resolved.Optimizer.(nn.AdamW); isAdam {
		flags.weightDecay = adam.WeightDecay
	}
	if plan.Settings, err = p.settings(cmd.Flags(), values, plan.Distill); err != nil {
		return err
	}
	flags.pruning.selection.config.Include = resolved.Prune.Include
	run := resolved.Config
	run.SaveEvery = s.SaveEvery
	if run.Steps == 0 && run.Prune.Schedule != nil {
		if run.Steps, err = stepsOfEpochs(resolved); err != nil {
			return err
		}
	}
	if run.Prune, err = run.Prune.Resolve(run.Steps); err != nil {
		return err
	}
	plan.Point.Scope = run.Prune.Settings()["scope"]
	if !calibrates(plan.Point.Criterion) {
		plan.Point.Criterion = run.Prune.Settings()["criterion"]
	}
	// A run that starts from a model cannot also branch, and a dense one with patience might end within the prefix.
	// Scaled dropout differs from the first step on.
	if run.Init == "" && !flags.scaleDropout && (run.Patience <= 0 || run.Prune.Schedule != nil) {
		prefix := values.without(p.pruning...).without("patience")
		if len(values.only(validationFlags...)) > 0 {
			prefix["valid-every"] = []string{strconv.Itoa(cmp.Or(run.ValidEvery, run.SaveEvery))}
		}
		plan.Prefix, plan.PrefixFlags, plan.SaveEvery = stepsBeforePruning(run.Prune), prefix.arguments(), run.SaveEvery
	}
	return nil
}

func stepsOfEpochs(resolved *recipe.Recipe) (steps int, err error) {
	work, err := resolved.Load()
	if err != nil {
		return 0, err
	}
	defer closeInto(&err, work)
	return work.Config.PlannedSteps(work.Source)
}

// stepsBeforePruning returns a number of steps for which a run is sure to go as a dense one does.
func stepsBeforePruning(resolved prune.Config) int {
	settings := resolved.Settings()
	step := func(name string) int {
		number, _ := strconv.Atoi(settings[name]) // A schedule that lacks it leaves 0.
		return number
	}
	switch {
	case settings["masks"] != "" || resolved.Start > 0 || settings["schedule"] == "lottery": // whose snapshot a dense checkpoint lacks
		return 0
	case resolved.Criterion.Noise() != 0:
		return 0
	case settings["prune-begin"] != "":
		return max(0, min(step("prune-begin"), step("prune-end")-1))
	}
	return max(0, step("prune-end")-1)
}

// settings lists the flags that differ from their defaults, once the preset has filled in its own.
func (p *sweepPlanner) settings(resolved *pflag.FlagSet, values flagValues, distill bool) (all sweep.Settings, err error) {
	all = sweep.Settings{}
	maps.Copy(all, p.model)
	// The defaults of these depend on other settings, so each is recorded whenever it is given, whatever its value.
	dependent := []string{"prune-begin"}
	if values["init"] != nil {
		dependent = append(dependent, "attention-dropout")
	}
	if values["regrow"] != nil {
		dependent = append(dependent, "schedule", "prune-end")
	}
	if len(values.only("init", "text", config.Flag)) > 0 {
		dependent = append(dependent, "dropout", "label-smoothing")
	}
	resolved.VisitAll(func(flag *pflag.Flag) {
		value := flag.Value.String()
		if slices.Contains(flagsOfWholeSweep(), flag.Name) || slices.Contains(flagsOfNoConsequence, flag.Name) {
			return
		}
		if flag.Name == "include" && value == "[*]" || value == flag.DefValue && (!flag.Changed || !slices.Contains(dependent, flag.Name)) {
			return
		}
		if kind, _ := pflag.UnquoteUsage(flag); strings.Contains(kind, "FILE") {
			var readErr error
			value, readErr = p.identify(value)
			err = errors.Join(err, readErr)
		}
		all[flag.Name] = value
	})
	if distill {
		all["distill"], all["teacher-share"] = "true", values.get("teacher-share")
	}
	return all, err
}

const fileIdentity = "a file of SHA-256 "

// identify names a file or a saved model by its content, so that it may move but not change. What is no path stands
// for itself.
func (p *sweepPlanner) identify(path string) (identity string, err error) {
	if known, found := p.identities[path]; found {
		return known, nil
	}
	files := weightFiles(path)
	if info, err := os.Stat(files[0]); err != nil {
		return path, nil
	} else if !info.Mode().IsRegular() {
		return "", fault.Input("%s must be a file, since every run of the sweep reads it", path)
	}
	sum := sha256.New()
	for _, name := range files {
		file, err := os.Open(name)
		if err != nil {
			return "", fault.Input("%w", err)
		}
		_, err = io.Copy(sum, file)
		if err := errors.Join(err, file.Close()); err != nil {
			return "", err
		}
	}
	p.identities[path] = fmt.Sprintf(fileIdentity+"%.8x…", sum.Sum(nil))
	return p.identities[path], nil
}

// weightFiles lists a folder's one file of weights or else its shards. Any other path stands for itself.
func weightFiles(path string) (files []string) {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return []string{path}
	}
	whole := filepath.Join(path, "model.safetensors")
	shards, _ := fs.Glob(os.DirFS(path), "*-of-*.safetensors") // The pattern is sound.
	if _, err := os.Stat(whole); err == nil || len(shards) == 0 {
		return []string{whole}
	}
	for _, shard := range shards {
		files = append(files, filepath.Join(path, shard))
	}
	return files
}
