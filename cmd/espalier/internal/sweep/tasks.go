package sweep

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// A task is work that takes one of the sweep's jobs.
type task struct {
	name  string
	needs *task // optional, and earlier in the list
	work  func(ctx context.Context, threads int) (outcome string, err error)

	started, ended bool
	err            error
}

var errNotTried = errors.New("not tried")

// runTasks runs up to jobs tasks at once, the earliest that is ready first. A failure costs only the tasks
// that need the one that failed.
func runTasks(ctx context.Context, tasks []*task, jobs, cores int, note func(string, ...any)) {
	type ending struct {
		task    *task
		outcome string
		err     error
		took    time.Duration
	}
	endings := make(chan ending)
	for running, ended := 0, 0; ; running-- {
		var ready []*task
		for _, t := range tasks {
			switch {
			case t.started || t.needs != nil && !t.needs.ended:
			case ctx.Err() != nil || t.needs != nil && t.needs.err != nil:
				t.started, t.ended, t.err = true, true, errNotTried
				ended++
			default:
				ready = append(ready, t)
			}
		}
		// A task that all others wait for gets every core.
		width := min(jobs, running+len(ready))
		for _, t := range ready[:width-running] {
			t.started = true
			note("%s", t.name)
			go func() {
				start := time.Now()
				outcome, err := t.work(ctx, max(1, cores/width))
				endings <- ending{t, outcome, err, time.Since(start).Round(time.Second)}
			}()
		}
		if running = width; running == 0 {
			return
		}
		e := <-endings
		e.task.ended, e.task.err = true, e.err
		ended++
		if e.err == nil {
			note("[%d/%d] %s took %v%s", ended, len(tasks), e.task.name, e.took, e.outcome)
		} else if ctx.Err() == nil {
			note("[%d/%d] %s failed: %v", ended, len(tasks), e.task.name, e.err)
		}
	}
}

// A Failure is the end of a sweep in which some runs failed.
type Failure struct {
	error
	Status int // the exit status of the first
}

// failure sums up what went wrong, if anything did.
func failure(tasks []*task) error {
	failed := slices.DeleteFunc(slices.Clone(tasks), func(t *task) bool { return t.err == nil || errors.Is(t.err, errNotTried) })
	if len(failed) == 0 {
		return nil
	}
	text := "the sweep is not complete, and the same command tries again. These failed, and what needs them was not tried:"
	for _, t := range failed {
		text += "\n  " + t.name
	}
	status := 1
	if child := (childError{}); errors.As(failed[0].err, &child) {
		status = max(status, child.status)
	}
	return Failure{fmt.Errorf("%s\nThe first said: %w", text, failed[0].err), status}
}
