package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/train/dist/ranks"
)

// grace is how long a rank of a failed run gets to return its own error, before the world's is reported in its place.
const grace = 3 * time.Second

// A rank is where one copy of a command runs. Only the first prints.
type rank struct {
	cmd    *cobra.Command
	world  *ranks.World // nil for a command on its own
	device deviceFlags
}

func silence(cmd *cobra.Command) *cobra.Command {
	cmd.SetOut(io.Discard)
	cmd.SetErr(io.Discard)
	return cmd
}

// open opens this rank's device, and fails on every rank if it fails on any.
func (r rank) open() (kernels.Device, error) {
	dev, openErr := r.device.openOn(r.cmd, r.world)
	if err := r.world.Agree(openErr); err != nil {
		if openErr == nil {
			err = errors.Join(err, dev.Close())
		}
		return nil, err
	}
	if r.world.Size() == 1 {
		return dev, nil
	}
	note(r.cmd, "ranks: %d, of which %d on this machine", r.world.Size(), r.world.Neighbours())
	cores, _ := filepath.Glob("/sys/devices/system/cpu/cpu[0-9]*")
	if ranks.Launched().Launcher == "mpirun" && 2*runtime.NumCPU()*r.world.Neighbours() < len(cores) {
		note(r.cmd, "warning: rank 0 may use only %d of the machine's %d cores; `mpirun --bind-to none` lifts mpirun's binding",
			runtime.NumCPU(), len(cores))
	}
	return dev, nil
}

// each runs work on every rank that this process has. resolve settles the flags, these and the device's too.
func (r *rankFlags) each(cmd *cobra.Command, device *deviceFlags, resolve func() error, work func(rank) error) error {
	launch := ranks.Launched()
	if launch.Rank > 0 {
		silence(cmd)
	}
	err := resolve()
	if err == nil {
		err = r.check(*device)
	}
	switch {
	case launch.Size > 1:
		return r.launched(rank{cmd: cmd, device: *device}, err, work)
	case err != nil:
		return err
	case r.restarts > 0 && !supervised():
		return supervise(cmd, r.restarts, r.timeout)
	case r.devices == nil:
		return work(rank{cmd: cmd, device: *device})
	}
	return r.local(cmd, *device, work)
}

// local runs each rank in a goroutine of this process.
func (r *rankFlags) local(cmd *cobra.Command, device deviceFlags, work func(rank) error) error {
	worlds, err := ranks.Local(len(r.devices), r.timeout)
	if err != nil {
		return err
	}
	ends := make([]<-chan error, len(worlds))
	for i, world := range worlds {
		device.name = r.devices[i]
		if i > 0 {
			cmd = silence(new(cobra.Command))
		}
		ends[i] = rank{cmd, world, device}.start(func(own rank) error {
			err := withoutPanic(func() error { return work(own) })
			return errors.Join(err, own.world.Leave(err))
		})
	}
	errs := make([]error, len(worlds))
	for i, end := range ends {
		errs[i] = await(worlds[i], end)
		if worlds[i].Err() != nil && reportsFailure(worlds[i]) {
			return errs[i]
		}
	}
	// The first rank's error is the one to show: the others' are mostly the same.
	if first := slices.IndexFunc(errs, func(err error) bool { return err != nil }); first >= 0 {
		return errs[first]
	}
	return nil
}

// launched runs the one rank of a process that mpirun or srun has started, unless it has an error already.
func (r *rankFlags) launched(own rank, flagsErr error, work func(rank) error) (err error) {
	if own.world, err = ranks.Join(max(r.timeout, 0)); err != nil {
		return err
	}
	world := own.world
	err = await(world, own.start(func(own rank) error {
		if err := world.Agree(flagsErr); err != nil {
			return err
		}
		return work(own)
	}))
	if world.Err() == nil {
		// A launcher ends every rank once one has exited with an error, so it must be told before any does.
		if err != nil && world.Rank() > 0 && !ranks.IsAgreed(err) {
			showError(fmt.Errorf("%s: %w", world.Name(world.Rank()), err))
		} else if world.Rank() == 0 {
			showError(err)
		}
		leaveErr := world.Leave(err)
		if leaveErr == nil && err == nil {
			return nil
		} else if leaveErr == nil {
			return reported{err}
		}
		err = leaveErr
	}
	if !reportsFailure(world) {
		time.Sleep(2 * grace)
	}
	showError(err)
	world.Kill(exitStatus(err))
	return reported{err}
}

func (r rank) start(work func(rank) error) <-chan error {
	end := make(chan error, 1)
	go func() { end <- withoutPanic(func() error { return work(r) }) }()
	return end
}

// await returns a rank's result, or its world's failure if the rank is stuck.
func await(world *ranks.World, end <-chan error) (err error) {
	select {
	case err = <-end:
	case <-world.Failed():
		select {
		case err = <-end:
		case <-time.After(grace):
		}
	}
	if world.Err() == nil {
		return err
	}
	// Whatever was closed on the way out has failed for the same reason, and need not say so again.
	text := world.Err().Error()
	if err != nil {
		if first, _, _ := strings.Cut(err.Error(), "\n"); strings.Contains(first, text) {
			text = first
		}
	}
	return childError{errors.New(text + "; the same command resumes"), max(statusFailed, exitStatus(err))}
}

// reportsFailure says whether this rank is the one that prints why its world has failed.
func reportsFailure(world *ranks.World) bool {
	var failure *ranks.Failure
	return !errors.As(world.Err(), &failure) || failure.Reporter() == world.Rank()
}

// waitForRankZero holds back an error that rank 0 probably has too. If it does, the launcher ends this rank meanwhile.
func waitForRankZero() {
	if ranks.Launched().Rank > 0 && slices.ContainsFunc(os.Args[1:], func(word string) bool { return word == "train" || word == "step" }) {
		time.Sleep(grace)
	}
}
