package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/espalier/espalier/cmd/espalier/internal/config"
	"github.com/espalier/espalier/cmd/espalier/internal/sweep"
	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/model"
	"github.com/espalier/espalier/prune"
	"github.com/espalier/espalier/prune/calibrate"
)

// A sweep that names methods and no training text prunes each model at once, as prune does, and trains none.

var (
	trainingTextFlags = []string{"src", "tgt", "corpus", "text"}
	sampleTextFlags   = []string{"calibration", "calibration-windows"}
	// oneShotSettings are the flags of prune that decide such a sweep's results, beside those of a point.
	oneShotSettings = slices.Concat(sampleTextFlags, []string{
		"pattern", "include", "exclude", "override", "cap", "context", "prefix", "text-field", "max-length", "precision",
	})
)

func isOneShot(all flagValues) bool {
	return len(all.only("methods", "method")) > 0 && len(all.only(trainingTextFlags...)) == 0
}

// oneShotSparsities are the defaults for such a sweep. They stop at 0.7, since more ruins a model that is not trained afterwards.
func oneShotSparsities(all flagValues) []string {
	var pattern prune.Pattern
	_ = pattern.UnmarshalText([]byte(all.get("pattern"))) // If it is set, it has been checked.
	if n, m := pattern.Groups(); m > 0 {
		return []string{"0", fmt.Sprint(1 - float64(n)/float64(m))}
	}
	return []string{"0", "0.3", "0.5", "0.6", "0.7"}
}

// checkOneShot refuses the flags and the tables that only training reads.
func checkOneShot(all flagValues, file config.File) error {
	if all["init"] == nil {
		return fault.Input("--methods compares ways to prune a model that has been trained: give it with --init")
	}
	for _, table := range []string{modelTable, prunedTable} {
		if file.Has(table) {
			return fault.Input("the table [%s] of --config would have no effect without training text: give some, or leave it out", table)
		}
	}
	used := slices.Concat(oneShotSettings, searchFlags, []string{
		"init", "valid-src", "valid-tgt", "valid-text", "test-src", "test-tgt", "test-text", "label-field", "format",
		"device", "memory-limit", "cache-dir", "jobs", "rescore", "dry-run", "json", "out", "overwrite", config.Flag, "threads",
	})
	for _, axis := range sweepAxes {
		used = append(used, axis.list, axis.single)
	}
	if unused := slices.Sorted(maps.Keys(all.without(used...))); len(unused) > 0 {
		return fault.Input("--%s would have no effect without training text: give some, or leave it out", unused[0])
	}
	return nil
}

func (p *sweepPlanner) planOneShot(point sweep.Point) (plan sweep.Plan, err error) {
	start, values := p.common.get("init"), p.common.only(oneShotSettings...)
	plan = sweep.Plan{Point: point, Model: start, Settings: sweep.Untrained()}
	if plan.Settings["init"], err = p.identify(start); err != nil || point.Dense() {
		return plan, err
	}
	point.Criterion, values = cmp.Or(point.Criterion, "magnitude"), values.with(p.common.only("device", "memory-limit", "cache-dir"))
	if !calibrates(point.Criterion) {
		values = values.without(slices.Concat(sampleTextFlags, calibrationReading)...)
	}
	for name, list := range values.only(oneShotSettings...) {
		plan.Settings[name] = strings.Join(list, " ")
		if name == "calibration" {
			if plan.Settings[name], err = p.identify(list[0]); err != nil {
				return plan, err
			}
		}
	}
	scope := prune.Module
	if point.Criterion == calibrate.Auto.String() {
		scope = prune.Global
	}
	plan.Point.Criterion, plan.Point.Scope = point.Criterion, cmp.Or(point.Scope, scope.String())
	plan.Flags = values.with(flagsOfCriterion(point.Criterion, true)).with(flagValues{
		"sparsity": {fmt.Sprint(point.Sparsity)}, "scope": strings.Fields(point.Scope), "seed": {fmt.Sprint(point.Seed)},
	}).arguments()
	if err := checkPruneFlags(start, plan.Flags); err != nil {
		return plan, fmt.Errorf("%s: %w", point, err)
	}
	return plan, nil
}

// calibrates reports whether a point's criterion is the name of a method that calibrates.
func calibrates(criterion string) bool {
	var method calibrate.Method
	return method.UnmarshalText([]byte(criterion)) == nil && method != calibrate.Magnitude
}

// flagsOfCriterion returns the flags for a point's criterion. A trained model is calibrated by default, so for it a criterion
// such as random comes with --method magnitude.
func flagsOfCriterion(criterion string, trained bool) flagValues {
	switch {
	case calibrates(criterion):
		return flagValues{"method": {criterion}}
	case trained:
		return flagValues{"method": {"magnitude"}, "criterion": strings.Fields(criterion)}
	}
	return flagValues{"criterion": strings.Fields(criterion)}
}

// checkPruneFlags has prune's own code check them.
func checkPruneFlags(name string, arguments []string) (err error) {
	var flags oneShotFlags
	cmd := new(cobra.Command)
	cmd.SetErr(io.Discard)
	cmd.SetContext(context.Background())
	flags.register(cmd)
	if err := cmd.ParseFlags(arguments); err != nil {
		return fault.Input("%w", err)
	}
	if err := flags.resolve(cmd); err != nil {
		return err
	}
	m, err := model.Open(cmd.Context(), name, model.Options{NoWeights: true})
	if err != nil {
		return err
	}
	defer closeInto(&err, m)
	_, err = flags.chooseMethod(cmd, m)
	return err
}
