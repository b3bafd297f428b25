package sweep

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"time"

	"github.com/espalier/espalier/internal/rundir"
)

func flag(name string, value any) string { return fmt.Sprintf("--%s=%v", name, value) }

// checkpoints lists the steps at which the run in dir has one, oldest first.
func checkpoints(dir string) []int {
	steps, _ := rundir.Steps(dir) // The run itself will tell if they cannot be read.
	slices.Reverse(steps)
	return steps
}

// HasWeights reports whether the run in dir has saved a model or a checkpoint.
func HasWeights(dir string) bool {
	_, err := os.Stat(rundir.ModelPath(dir))
	return err == nil || len(checkpoints(dir)) > 0
}

func (s *Sweep) callTrain(ctx context.Context, record *Record, threads int, flags ...string) error {
	if err := record.save(s.Dir); err != nil {
		return err
	}
	dir := s.folder(record)
	_, err := s.call(ctx, dir, nil, slices.Concat([]string{"train", flag("out", dir), flag("threads", threads)}, flags)...)
	return err
}

// train takes a run to its end.
func (s *Sweep) train(ctx context.Context, record *Record, threads int, flags []string) error {
	if err := s.callTrain(ctx, record, threads, flags...); err != nil {
		return err
	}
	record.Trained = true
	return record.save(s.Dir)
}

// prune gives a run the plan's model, pruned at once, or for the dense run as it is.
func (s *Sweep) prune(ctx context.Context, record *Record, threads int, plan Plan) error {
	if err := record.save(s.Dir); err != nil {
		return err
	}
	dir, command := s.folder(record), []string{"export"}
	if !record.Dense() {
		command = append([]string{"prune", flag("threads", threads)}, plan.Flags...)
	}
	if _, err := s.call(ctx, dir, nil, append(command, "--", plan.Model, rundir.ModelPath(dir))...); err != nil {
		return err
	}
	record.Trained = true
	return record.save(s.Dir)
}

// trainPrefix leaves one checkpoint, of the prefix's last step. The run is started with its whole length, on which the
// learning rate depends, and is stopped once that checkpoint is there. Until then it must delete none itself.
func (s *Sweep) trainPrefix(ctx context.Context, record *Record, threads int, plan Plan) error {
	dir, last := s.folder(record), record.Prefix
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	ended := make(chan error)
	go func() {
		ended <- s.callTrain(ctx, record, threads,
			slices.Concat(plan.PrefixFlags, []string{flag("save-every", min(last, plan.SaveEvery)), flag("keep", math.MaxInt32)})...)
	}()
	var removeErr error
	for {
		select {
		case <-time.After(50 * time.Millisecond):
			steps := checkpoints(dir)
			if slices.Contains(steps, last) {
				stop()
			} else if len(steps) > 2 && steps[0] < last {
				removeErr = os.Remove(rundir.CheckpointPath(dir, steps[0]))
			}
		case err := <-ended:
			if !slices.Contains(checkpoints(dir), last) {
				return errors.Join(err, fmt.Errorf("there is no checkpoint of step %d", last))
			}
			for _, step := range checkpoints(dir) {
				if step != last {
					removeErr = errors.Join(removeErr, os.Remove(rundir.CheckpointPath(dir, step)))
				}
			}
			return errors.Join(removeErr, os.RemoveAll(rundir.ModelPath(dir)))
		}
	}
}
