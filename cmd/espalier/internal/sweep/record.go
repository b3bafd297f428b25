// Package sweep trains and scores a grid of runs, each in a process of its own, and sums them up.
//
// All that a sweep knows is in its directory: a folder for each run, with a [Record] beside what
// `espalier train` writes. So a sweep can be killed at any moment, and a later one can add to it.
package sweep

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/internal/output"
	"github.com/espalier/espalier/internal/rundir"
)

const (
	recordName    = rundir.SweepRecord
	recordVersion = 1

	checkpointFolder = "checkpoints" // in the directory of any run
)

// A Method is a way to prune, with how far. The zero Method is dense.
type Method struct {
	Sparsity  float64 `json:"sparsity"`
	Scope     string  `json:"scope,omitempty"`
	Criterion string  `json:"criterion,omitempty"`
}

// Dense reports whether the method prunes nothing.
func (m Method) Dense() bool { return m.Sparsity == 0 }

// Family names the method, less its sparsity.
func (m Method) Family() string {
	if m.Dense() {
		return "dense"
	}
	return m.Criterion + ", " + m.Scope
}

// A Point is one run of the grid.
type Point struct {
	Method
	Seed uint64 `json:"seed"`
}

// String describes a point, of which the scope and criterion may not be settled yet.
func (p Point) String() string {
	if p.Dense() {
		return "the dense run"
	}
	return strings.Join(strings.Fields(fmt.Sprint("the run of sparsity ", p.Sparsity, " ", p.Criterion, " ", p.Scope)), " ")
}

// Name is the name of the run's folder.
func (p Point) Name() string {
	if p.Dense() {
		return fmt.Sprintf("dense-seed%d", p.Seed)
	}
	return fmt.Sprintf("%s-%s-%s-seed%d", p.Criterion, p.Scope, strconv.FormatFloat(p.Sparsity, 'f', -1, 64), p.Seed)
}

// A Record says what a folder of a sweep holds, and how far it has got. Its JSON is a stored format.
type Record struct {
	Version int `json:"version"`
	Point
	// Prefix is above 0 if the folder holds only this many first steps, which were made for Point.
	Prefix   int      `json:"prefix,omitempty"`
	Settings Settings `json:"settings"`
	Trained  bool     `json:"trained"`
	Scoring  Settings `json:"scoring,omitempty"`
	// Figures are there once the run has been scored. One that is not finite is left out.
	Figures map[string]float64 `json:"figures,omitempty"`
}

// Untrained are the settings that mark a run whose model was pruned at once.
func Untrained() Settings { return Settings{"training": "none"} }

// hasLog reports whether the run trains, and so has metrics.
func (r *Record) hasLog() bool { return r.Settings["training"] != Untrained()["training"] }

// Name is the name of the record's folder.
func (r *Record) Name() string {
	if r.Prefix > 0 {
		return fmt.Sprintf("prefix-%d-seed%d", r.Prefix, r.Seed)
	}
	return r.Point.Name()
}

func (r *Record) save(root string) error {
	r.Version = recordVersion
	text, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	files := []output.File{{Name: recordName, Write: output.Bytes(append(text, '\n'))}}
	return output.WriteFolder(context.Background(), filepath.Join(root, r.Name()), files, nil)
}

// Begun is [Records] for the folders that hold anything that was learned with their settings.
func Begun(root string) ([]*Record, error) {
	records, err := Records(root)
	return slices.DeleteFunc(records, func(r *Record) bool { return !r.Trained && !HasWeights(filepath.Join(root, r.Name())) }), err
}

func replace(path string, content []byte) error {
	return output.Write(context.Background(), path, output.Bytes(content))
}

// Records reads the records in a sweep's directory: dense runs first, then by criterion, scope, sparsity and seed.
// A directory that is no sweep's has none. Nor does a folder count that has been renamed.
func Records(root string) (all []*Record, err error) {
	entries, err := os.ReadDir(root)
	if err != nil {
		return nil, fault.Input("%w", err)
	}
	for _, entry := range entries {
		dir := filepath.Join(root, entry.Name())
		if info, err := os.Stat(dir); err != nil || !info.IsDir() {
			continue
		}
		switch record, err := readRecord(filepath.Join(dir, recordName)); {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			return nil, err
		case record.Name() == entry.Name():
			all = append(all, record)
		}
	}
	slices.SortFunc(all, func(a, b *Record) int {
		return cmp.Or(cmp.Compare(a.Criterion, b.Criterion), cmp.Compare(a.Scope, b.Scope),
			cmp.Compare(a.Sparsity, b.Sparsity), cmp.Compare(a.Seed, b.Seed))
	})
	return all, nil
}

func readRecord(path string) (*Record, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	record := new(Record)
	if err := json.Unmarshal(text, record); err != nil {
		return nil, fault.Input("%s is damaged (%w): restore it, or remove its folder to make that run again", path, err)
	}
	if record.Version != recordVersion {
		return nil, fault.Input("%s has version %d, and this espalier reads version %d", path, record.Version, recordVersion)
	}
	return record, nil
}

// Settings are, by name, all that must stay the same for runs to be compared. One that is absent is unset.
type Settings map[string]string

// changes has a line for each setting that is now different.
func (s Settings) changes(now Settings) (lines []string) {
	all := Settings{}
	maps.Copy(all, s)
	maps.Copy(all, now)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if was, is := s[name], now[name]; was != is {
			lines = append(lines, fmt.Sprintf("%s: was %s, now %s", name, cmp.Or(was, "not set"), cmp.Or(is, "not set")))
		}
	}
	return lines
}
