package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/espalier/espalier/cmd/espalier/internal/config"
	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/nn"
	"github.com/espalier/espalier/train"
)

// flagsNotStored are those that a run does not keep among its notes: the trainer stores them itself, the model shows
// them, or they are about this one command and this machine.
var flagsNotStored = []string{
	"steps", "epochs", "log-every", "save-every", "valid-every", "keep", "patience", "preset", "vocab", "tokenizer",
	"out", "overwrite", config.Flag, "json", "device", "devices", "threads", "rank-timeout", "max-restarts", "debug", "profile",
}

// flagsOfFiles are stored as absolute paths, so that a run resumes from any directory.
var flagsOfFiles = []string{"src", "tgt", "corpus", "text", "valid-src", "valid-tgt", "valid-corpus", "valid-text", "teacher", "calibration", "cache-dir"}

// recallFlags gives each flag that is not set the value that it had for the run in dir, if that has begun. It returns the
// notes from which the next command can do the same.
func recallFlags(flags *pflag.FlagSet, dir string) (notes json.RawMessage, err error) {
	stored, err := train.ReadStored(dir)
	if err != nil {
		return nil, err
	}
	if stored != nil {
		given, noted := valuesOf(flags), flagValues{}
		_ = json.Unmarshal(stored.Config.Notes, &noted) // A run that a program began has none, or its own.
		if given.get("sparsity") == "0" || given["schedule"] != nil && given.get("schedule") != stored.Pruning["schedule"] {
			stored.Pruning, noted = nil, noted.without(pruningFlags()...) // The trainer will name the difference.
		}
		for name, values := range flagsOfStored(stored).with(noted).with(given).without(slices.Collect(maps.Keys(given))...) {
			if flags.Lookup(name) == nil {
				continue
			}
			for _, value := range values {
				if err := flags.Set(name, value); err != nil {
					return nil, fault.Input("the stored settings of %s: %w", dir, err)
				}
			}
		}
	}
	all := valuesOf(flags).without(flagsNotStored...)
	for name, values := range all.only(flagsOfFiles...) {
		// A pipe cannot be read again, and what is no file may be a name on the hub.
		switch info, err := os.Stat(values[0]); {
		case err == nil && (!info.Mode().IsRegular() && !info.IsDir() || strings.HasPrefix(values[0], "/dev/")):
			delete(all, name)
		case err == nil:
			if values[0], err = filepath.Abs(values[0]); err != nil {
				return nil, err
			}
		}
	}
	return json.Marshal(all)
}

// flagsOfStored spells those of a run's settings that several flags make up. The recipe recalls the rest.
func flagsOfStored(stored *train.Stored) flagValues {
	all := flagValues{"seed": {fmt.Sprint(stored.Config.Seed)}}
	switch o := stored.Config.Optimizer.(type) {
	case nn.AdamW:
		all["weight-decay"] = []string{fmt.Sprint(o.WeightDecay)}
		for name, value := range map[string]float64{"adam-beta1": o.Beta1, "adam-beta2": o.Beta2, "adam-epsilon": o.Epsilon} {
			if value != 0 {
				all[name] = []string{fmt.Sprint(value)}
			}
		}
	case nn.SGD:
		all["optimizer"], all["momentum"], all["weight-decay"] = []string{"sgd"}, []string{fmt.Sprint(o.Momentum)}, []string{fmt.Sprint(o.WeightDecay)}
	}
	for name, value := range stored.Pruning {
		all[name] = []string{value}
		if name == "include" || name == "exclude" || name == "override" {
			all[name] = strings.Fields(value)
		}
	}
	if stored.Pruning["schedule"] == "custom" { // These follow from its points.
		return all.without("prune-begin", "prune-end", "sparsity")
	}
	return all
}

// pruningFlags lists those that only pruning reads.
func pruningFlags() []string {
	var flags pflag.FlagSet
	new(pruneFlags).register(&flags)
	return flagNames(&flags)
}
