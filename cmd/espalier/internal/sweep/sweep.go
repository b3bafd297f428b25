package sweep

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/gofrs/flock"

	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/internal/output"
	"github.com/espalier/espalier/internal/rundir"
)

// A Plan says how to train one point.
type Plan struct {
	Point    Point    // with the scope and criterion that train chooses, if none was named
	Flags    []string // for train, less the directory, the threads and where it branches
	Settings Settings
	// Model, if it is set, is pruned at once and nothing is trained. Flags are then for prune.
	Model string
	// Distill makes the dense run of the point's seed its teacher. That run must be an earlier point.
	Distill bool

	// Prefix is the number of steps before pruning begins, or 0 if they cannot be shared.
	Prefix int
	// PrefixFlags make those steps. Runs for which they are equal share them; nil shares nothing.
	PrefixFlags []string
	SaveEvery   int
}

// A Sweep is the work to do.
type Sweep struct {
	Dir     string
	Program string // the espalier command
	Points  []Point
	// Plan is also asked about the points that earlier sweeps left in Dir.
	Plan func(Point) (Plan, error)

	EvalSets                  []EvalSet
	TranslateFlags, EvalFlags []string
	Scoring                   Settings
	Rescore                   bool // whether runs that were scored in another way are scored again, rather than refused

	Jobs, Cores     int
	KeepCheckpoints bool
	Overwrite       bool // whether Dir may hold other files, of which the results may replace some
	Note            func(format string, args ...any)

	noting sync.Mutex
}

func (s *Sweep) note(format string, args ...any) {
	s.noting.Lock()
	defer s.noting.Unlock()
	s.Note(format, args...)
}

func (s *Sweep) folder(r *Record) string { return filepath.Join(s.Dir, r.Name()) }

// Run does what is left to do, and writes the results of all the runs in the directory that are complete. Where
// some runs fail, it returns the others' results with a [Failure].
func (s *Sweep) Run(ctx context.Context) (results Results, err error) {
	plans, err := s.plans()
	if err != nil {
		return results, err
	}
	if err := os.MkdirAll(s.Dir, 0o777); err != nil {
		return results, fault.Input("cannot make the sweep's directory: %w", err)
	}
	lock := flock.New(filepath.Join(s.Dir, ".lock"))
	if locked, err := lock.TryLock(); err != nil {
		return results, fault.Input("cannot lock the sweep's directory: %w", err)
	} else if !locked {
		return results, fault.Input("another sweep is writing to %s: stop it, or use another directory", s.Dir)
	}
	defer func() { err = errors.Join(err, lock.Close()) }()

	earlier, err := s.earlier()
	if err != nil {
		return results, err
	}
	tasks := s.tasks(plans, earlier)
	s.note("sweep: runs asked for: %d; tasks left: %d; at a time: %d", len(s.Points), len(tasks), s.Jobs)
	runTasks(ctx, tasks, s.Jobs, s.Cores, s.note)
	if ctx.Err() != nil {
		return results, errors.New("the sweep was stopped; the same command resumes")
	}
	records, err := Records(s.Dir)
	if err != nil {
		return results, err
	}
	for _, record := range records {
		if len(record.Scoring.changes(s.Scoring)) > 0 {
			record.Figures = nil // It could not be scored again.
		}
	}
	results = Summarize(records)
	return results, errors.Join(failure(tasks), results.write(s.Dir))
}

// Pending makes the checks of [Sweep.Run] and names its tasks, but changes nothing.
func (s *Sweep) Pending() ([]string, error) {
	plans, err := s.plans()
	if err != nil {
		return nil, err
	}
	var earlier []*Record
	if _, absent := os.Stat(s.Dir); absent == nil {
		if earlier, err = s.earlier(); err != nil {
			return nil, err
		}
	}
	names := []string{}
	for _, t := range s.tasks(plans, earlier) {
		names = append(names, t.name)
	}
	return names, nil
}

// plans also completes the points.
func (s *Sweep) plans() (map[Point]Plan, error) {
	if rundir.IsRun(s.Dir) {
		return nil, fault.Input("%s holds a single run: give the sweep a directory of its own", s.Dir)
	}
	plans := map[Point]Plan{}
	for i, point := range s.Points {
		plan, err := s.Plan(point)
		if err != nil {
			return nil, err
		}
		s.Points[i], plans[plan.Point] = plan.Point, plan
	}
	return plans, s.claim(plans)
}

// claim refuses a directory that is not a sweep's, and any folder that the sweep needs but did not make.
func (s *Sweep) claim(plans map[Point]Plan) error {
	entries, err := output.Entries(s.Dir)
	if err != nil || len(entries) == 0 {
		return err
	}
	records, err := Records(s.Dir)
	if err != nil {
		return err
	}
	for _, point := range s.Points {
		for _, needed := range []*Record{{Point: point}, s.prefix(point, plans)} {
			if needed == nil || slices.ContainsFunc(records, func(r *Record) bool { return r.Name() == needed.Name() }) {
				continue
			}
			if held, err := output.Entries(s.folder(needed)); err != nil || len(held) > 0 {
				return cmp.Or(err, fault.Input("%s is not a run of this sweep, and would be lost: move it, or use another directory", s.folder(needed)))
			}
		}
	}
	if len(records) == 0 && !s.Overwrite {
		return output.Refusal("%s is not a sweep's directory, and holds other files (such as %s)", s.Dir, entries[0])
	}
	return nil
}

// earlier returns what earlier sweeps have begun, and refuses to mix it with other settings.
func (s *Sweep) earlier() ([]*Record, error) {
	records, err := Begun(s.Dir)
	if err != nil {
		return nil, err
	}
	for _, record := range records {
		plan, err := s.Plan(record.Point)
		if err != nil {
			return nil, fmt.Errorf("%s cannot have been made with these settings: %w", s.folder(record), err)
		}
		if changed := record.Settings.changes(plan.Settings); len(changed) > 0 {
			return nil, fault.Input("%s was made with other settings:\n  %s\nRestore them, remove it, or use another directory.",
				s.folder(record), strings.Join(changed, "\n  "))
		}
		if changed := record.Scoring.changes(s.Scoring); record.Figures != nil && len(changed) > 0 && !s.Rescore {
			return nil, fault.Input("%s was scored with other settings:\n  %s\nRestore them, or give --rescore to score every run again.",
				s.folder(record), strings.Join(changed, "\n  "))
		}
	}
	return records, nil
}

// tasks lists what is left to do, each after the one that it needs.
func (s *Sweep) tasks(plans map[Point]Plan, earlier []*Record) (tasks []*task) {
	byName := map[string]*task{}
	add := func(name string, needs *task, work func(context.Context, int) (string, error)) *task {
		if byName[name] == nil {
			byName[name] = &task{name: name, needs: needs, work: work}
			tasks = append(tasks, byName[name])
		}
		return byName[name]
	}
	addScoring := func(record *Record, needs *task) {
		add("scoring "+record.Name(), needs, func(ctx context.Context, threads int) (string, error) {
			return s.score(ctx, record, threads)
		})
	}
	begun := map[string]*Record{}
	for _, record := range earlier {
		begun[record.Name()] = record
		if record.Trained && (record.Figures == nil || len(record.Scoring.changes(s.Scoring)) > 0) {
			addScoring(record, nil)
		}
	}
	for _, point := range s.Points {
		plan, record := plans[point], &Record{Point: point, Settings: plans[point].Settings}
		if old := begun[point.Name()]; old != nil && old.Trained {
			continue
		}
		if plan.Model != "" {
			addScoring(record, add("pruning "+point.Name(), nil, func(ctx context.Context, threads int) (string, error) {
				return "", s.prune(ctx, record, threads, plan)
			}))
			continue
		}
		var needs *task
		var teacher, branch []string
		if dense := (Point{Seed: point.Seed}).Name(); plan.Distill {
			needs, teacher = byName["training "+dense], []string{flag("teacher", filepath.Join(s.Dir, dense))}
		}
		if prefix := s.prefix(point, plans); prefix != nil && begun[point.Name()] == nil {
			dir, shared := s.folder(prefix), plans[prefix.Point]
			shared.PrefixFlags = slices.Concat(shared.PrefixFlags, teacher)
			branch = []string{flag("branch", rundir.CheckpointPath(dir, prefix.Prefix))}
			if !slices.Contains(checkpoints(dir), prefix.Prefix) {
				needs = add("training "+prefix.Name(), needs, func(ctx context.Context, threads int) (string, error) {
					return "", s.trainPrefix(ctx, prefix, threads, shared)
				})
			}
		}
		addScoring(record, add("training "+point.Name(), needs, func(ctx context.Context, threads int) (string, error) {
			return "", s.train(ctx, record, threads, slices.Concat(plan.Flags, teacher, branch))
		}))
	}
	return tasks
}

// prefix returns the record of the first steps that a point has in common with the pruned runs of its seed, if any.
func (s *Sweep) prefix(point Point, plans map[Point]Plan) *Record {
	own := plans[point]
	for _, other := range s.Points {
		plan := plans[other]
		if plan.Prefix == 0 || plan.Distill != own.Distill || !slices.Equal(plan.PrefixFlags, own.PrefixFlags) ||
			!point.Dense() && plan.Prefix != own.Prefix {
			continue
		}
		// A long prefix is saved as often as any run, and so must end at one of those steps.
		steps := plan.Prefix - plan.Prefix%min(plan.Prefix, plan.SaveEvery)
		return &Record{Point: other, Prefix: steps, Settings: plan.Settings}
	}
	return nil
}
