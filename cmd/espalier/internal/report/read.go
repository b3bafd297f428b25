// Package report makes one HTML page of some runs, with nothing to fetch. The charts are drawn here; the page's
// script only reads out points and hides runs.
package report

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/espalier/espalier/cmd/espalier/internal/runlog"
	"github.com/espalier/espalier/cmd/espalier/internal/sweep"
	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/model"
)

type run struct {
	name, dir string
	method    *sweep.Method // if it is a sweep's
	log       runlog.Log
	finished  bool
	masks     model.Census // of the model, or else the newest checkpoint
	masksStep int
}

type namedSweep struct {
	name    string
	results sweep.Results
}

// A Report is what was found in some directories.
type Report struct {
	Warnings []string // what could not be read, and is left out
	dirs     []string
	runs     []*run
	sweeps   []namedSweep
}

// Read takes directories, each of which is a run's, or holds those of runs as a sweep's does.
func Read(dirs []string) (*Report, error) {
	r := new(Report)
	for _, dir := range dirs {
		if dir = filepath.Clean(dir); slices.Contains(r.dirs, dir) {
			continue
		}
		r.dirs = append(r.dirs, dir)
		if err := r.find(dir); err != nil {
			return nil, err
		}
	}
	names := map[string]int{}
	for _, one := range r.runs {
		names[baseName(one.dir)]++
	}
	for _, one := range r.runs {
		one.name = baseName(one.dir)
		if names[one.name] > 1 {
			one.name = one.dir
		}
		if err := r.read(one); err != nil {
			return nil, err
		}
	}
	return r, nil
}

// baseName is the last part of a path, even of ".".
func baseName(dir string) string {
	if whole, err := filepath.Abs(dir); err == nil {
		dir = whole
	}
	return filepath.Base(dir)
}

func isRun(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, runlog.Name))
	return err == nil
}

func (r *Report) find(dir string) error {
	found := false
	add := func(dir string, method *sweep.Method) {
		if isRun(dir) {
			found = true
			if !slices.ContainsFunc(r.runs, func(other *run) bool { return other.dir == dir }) {
				r.runs = append(r.runs, &run{dir: dir, method: method})
			}
		}
	}
	add(dir, nil)
	if found {
		return nil
	}
	records, err := sweep.Records(dir)
	if err != nil {
		return fmt.Errorf("a report takes the directory of a run or a sweep: %w", err)
	}
	for _, record := range records {
		if record.Prefix == 0 {
			add(filepath.Join(dir, record.Name()), &record.Method)
		}
	}
	if results := sweep.Summarize(records); len(results.Runs) > 0 {
		r.sweeps, found = append(r.sweeps, namedSweep{dir, results}), true
	}
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		// Until a sweep has other runs, its prefix is what there is to see.
		if !found || !slices.ContainsFunc(records, func(record *sweep.Record) bool { return record.Name() == entry.Name() }) {
			add(filepath.Join(dir, entry.Name()), nil)
		}
	}
	if err == nil && !found {
		err = fault.Input("%s has no %s, nor has any folder in it: give the directory of a run or a sweep", dir, runlog.Name)
	}
	return err
}

func (r *Report) read(one *run) (err error) {
	warn := func(format string, args ...any) {
		r.Warnings = append(r.Warnings, one.name+": "+fmt.Sprintf(format, args...))
	}
	if one.log, err = runlog.Read(one.dir); err != nil {
		return err
	}
	if unread := one.log.Unread; len(unread) > 0 {
		warn("lines of %s that cannot be read are left out: %d, from line %d", runlog.Name, len(unread), unread[0])
	}
	if !sweep.HasWeights(one.dir) {
		warn("it has saved no checkpoint, so there is no sparsity by layer")
		return nil
	}
	saved, err := model.Open(context.Background(), one.dir, model.Options{})
	if err == nil {
		for _, warning := range saved.Warnings {
			warn("%s", warning)
		}
		last, _ := one.log.Last("step")
		one.masksStep = saved.Step
		one.finished = strings.HasPrefix(filepath.Base(saved.Path), "model.") && float64(saved.Step) >= last
		one.masks, err = model.Inspect(saved)
		err = errors.Join(err, saved.Close())
	}
	if err != nil {
		warn("there is no sparsity by layer: %v", err)
	}
	return nil
}
