package main

import (
	"encoding/csv"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/espalier/espalier/cmd/espalier/internal/sweep"
	"github.com/espalier/espalier/train"
	"github.com/espalier/espalier/train/checkpoint"
)

// recall takes from the runs that a sweep has begun the settings that are not given again. Files are stored only by
// their content's hash, and so must be named each time.
func (p *sweepPlanner) recall(dir string) error {
	if _, err := os.Stat(dir); err != nil {
		return nil
	}
	records, err := sweep.Begun(dir)
	if err != nil {
		return err
	}
	flags := newTrainFlagSet()
	for _, record := range records {
		// A record leaves out what has its flag's plain value, whatever a preset would choose.
		stored := flagValues{"lr-decay": {string(train.InverseSqrt)}, "weight-decay": {"0"}, "scale-dropout": {"false"}}
		for name, value := range record.Settings {
			flag := flags.Lookup(name)
			if flag == nil || value == "" || strings.HasPrefix(value, fileIdentity) {
				continue
			}
			if _, isList := flag.Value.(pflag.SliceValue); isList {
				stored[name], _ = csv.NewReader(strings.NewReader(value[1 : len(value)-1])).Read() // That is how it was printed.
			} else if value == strconv.Itoa(train.Off) {
				stored[name] = []string{"0"}
			} else {
				stored[name] = []string{value}
			}
		}
		if start := record.Settings["init"]; start != "" {
			p.identities[start] = start                // Version 1 may know a folder of shards by its path.
			stored = stored.without("preset", "vocab") // The model to start from decides these.
			if stored["include"] == nil && !record.Dense() {
				stored["include"] = []string{"*"}
			}
		}
		p.recalled[record.Dense()] = p.recalled[record.Dense()].only("penalty").with(stored) // which only some criteria have
	}
	return nil
}

// recalledFor returns the stored flags of the dense runs or of the pruned ones, or failing those of the others.
func (p *sweepPlanner) recalledFor(dense bool) flagValues {
	if own := p.recalled[dense]; own != nil {
		return own
	}
	differing := slices.Concat(p.pruning, slices.Collect(maps.Keys(p.pruned)))
	if p.pruned["dropout"] != nil { // which decides this flag's default
		differing = append(differing, "scale-dropout")
	}
	return flagValues{}.with(p.recalled[!dense]).without(differing...)
}

// keptCheckpoints returns the --keep with which a sweep's runs were begun, or 0 if it kept none.
func keptCheckpoints(dir string) (keep int, err error) {
	if _, err := os.Stat(dir); err != nil {
		return 0, nil
	}
	records, err := sweep.Begun(dir)
	for _, record := range records {
		run := filepath.Join(dir, record.Name())
		paths, _ := checkpoint.List(run) // The run itself will tell if they cannot be read.
		stored, _ := train.ReadStored(run)
		// Without --keep, a run has its newest and its best until it is scored, and then none.
		if record.Prefix == 0 && stored != nil && (stored.Config.Keep > 1 || len(paths) > 2 || record.Figures != nil) {
			keep = max(keep, stored.Config.Keep, len(paths))
		}
	}
	return keep, err
}
