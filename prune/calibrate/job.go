package calibrate

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/espalier/espalier/internal/element"
	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/nn"
	"github.com/espalier/espalier/nn/family"
	"github.com/espalier/espalier/prune"
)

// A job prunes or shrinks one model.
type job struct {
	*runner
	options   Options
	dense     nn.Weights
	sublayers []*sublayer
	pattern   prune.Pattern
	shrinking bool
	store     store

	sensitivities map[*sublayer][]*sensitivity  // for each product; only with Auto
	goals         map[*nn.Parameter]*matrixGoal // of the matrices that change
	removed       map[*sublayer]bool
}

// A matrixGoal is what one matrix is to lose.
type matrixGoal struct {
	pattern prune.Pattern
	pruned  int64  // of the pattern's units
	columns []bool // optional: true for those that go before any is chosen
}

func newJob(target kernels.Target, network family.Model, weights nn.Weights, examples []nn.Example, options Options) (*job, error) {
	if len(examples) == 0 {
		return nil, fault.Input("there is no text to calibrate on")
	}
	r, err := newRunner(target, network, examples, options.MemoryLimit)
	if err != nil {
		return nil, err
	}
	return &job{
		runner: r, options: options, dense: weights, sublayers: allSublayers(r.stacks),
		store:         store{dir: options.Dir, held: map[int]map[string]*matrix{}},
		sensitivities: map[*sublayer][]*sensitivity{}, goals: map[*nn.Parameter]*matrixGoal{}, removed: map[*sublayer]bool{},
	}, nil
}

func (j *job) notice(format string, args ...any) {
	if j.options.OnNotice != nil {
		j.options.OnNotice(fmt.Sprintf(format, args...))
	}
}

func (j *job) progress(stage string, done int, sub *sublayer) {
	if j.options.OnProgress != nil {
		j.options.OnProgress(Progress{Stage: stage, Done: done, Total: len(j.sublayers), Sublayer: sub.name})
	}
}

// begin checks the memory, looks for unfinished work and measures the sensitivities. goal only goes into the digest.
func (j *job) begin(ctx context.Context, goal any) error {
	if err := j.checkMemory(); err != nil {
		return err
	}
	if j.store.dir != "" {
		if err := errors.Join(checkDir(j.store.dir), j.findDigest(goal)); err != nil {
			return err
		}
		done := 0
		for done < len(j.sublayers) && j.store.has(j.sublayers[done]) {
			done++
		}
		if done > 0 {
			j.notice("resuming from %s, which has %d of the %d sublayers", j.store.dir, done, len(j.sublayers))
		} else if digestOf(j.store.path(j.sublayers[0])) != "" {
			j.notice("the unfinished work in %s is for another model, text, setting or device, so this starts again", j.store.dir)
		}
	}
	if j.options.Method != Auto {
		return nil
	}
	return j.measureSensitivities(ctx)
}

// findDigest hashes everything that the result depends on.
func (j *job) findDigest(goal any) error {
	const version = 1 // of the methods
	hash, info := sha256.New(), j.target.Info()
	_, config := j.network.Describe()
	_, _ = fmt.Fprintln(hash, version, j.options.Method, goal, config, info.Kernels, info.Precision) // A hash takes all.
	for _, e := range slices.Concat(j.text.batches...) {
		for _, name := range slices.Sorted(maps.Keys(e.Tokens)) {
			_, _ = fmt.Fprintln(hash, name, len(e.Tokens[name]))
			hash.Write(element.Bytes(e.Tokens[name]))
		}
	}
	for _, p := range j.network.Parameters().All() {
		for _, name := range []string{p.Name(), nn.MaskPrefix + p.Name()} {
			if _, found := j.dense.Lookup(name); !found {
				continue
			}
			if err := eachRow(j.dense, name, func(_ int, row []byte) { hash.Write(row) }); err != nil {
				return err
			}
		}
	}
	j.store.digest = fmt.Sprintf("%.16x", hash.Sum(nil))
	return nil
}
