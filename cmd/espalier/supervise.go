package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/espalier/espalier/train"
)

// With --max-restarts the command runs again as its own child, which writes to a pipe: a byte now and then
// to show that it lives, and another if starting it again would do no good.
const (
	supervisedVariable = "ESPALIER_SUPERVISED"
	heartbeatFile      = 3
	heartbeatInterval  = 100 * time.Millisecond
	alive, final       = '.', '!'
)

// saveSignal asks a run to save and stop. Unlike SIGTERM, mpirun passes it on, and a second one does no harm.
const saveSignal = syscall.SIGUSR1

func supervised() bool { return os.Getenv(supervisedVariable) == "1" }

// listenForStop returns a context that ends on saveSignal, or when the supervisor is gone. The caller must give
// its result to done.
func listenForStop() (asked context.Context, done func(error)) {
	asked, stop := signal.NotifyContext(context.Background(), saveSignal)
	if !supervised() {
		return asked, func(error) { stop() }
	}
	heartbeat := os.NewFile(heartbeatFile, "the supervisor's pipe")
	go func() {
		defer stop()
		for ; ; time.Sleep(heartbeatInterval) {
			if _, err := heartbeat.Write([]byte{alive}); err != nil {
				return
			}
		}
	}()
	return asked, func(err error) {
		if errors.Is(err, context.Canceled) || errors.Is(err, train.ErrDiverged) || exitStatus(err) > statusFailed {
			_, _ = heartbeat.Write([]byte{final}) // Without a supervisor, nobody needs to know.
		}
	}
}

// supervise runs this command line as a child until that ends well, ends for good, or has failed too often.
func supervise(cmd *cobra.Command, restarts int, timeout time.Duration) error {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, append(stopSignals(), saveSignal)...)
	defer signal.Stop(signals)
	for attempt := 1; ; attempt++ {
		state, last, err := runChild(cmd, signals, max(timeout, time.Second))
		if err != nil || state.Success() {
			return err
		}
		failure := childError{fmt.Errorf("training has ended with %v", state), max(statusFailed, state.ExitCode())}
		if last || attempt > restarts {
			if state.Exited() {
				return reported{failure}
			}
			return failure
		}
		note(cmd, "warning: %v; restart %d of %d", failure, attempt, restarts)
	}
}

// runChild makes one attempt, and reports whether it must be the last.
func runChild(cmd *cobra.Command, signals <-chan os.Signal, timeout time.Duration) (_ *os.ProcessState, last bool, err error) {
	program, err := os.Executable()
	if err != nil {
		return nil, false, err
	}
	heartbeat, theirs, err := os.Pipe()
	if err != nil {
		return nil, false, err
	}
	defer closeInto(&err, heartbeat)
	child := exec.Command(program, os.Args[1:]...)
	child.Stdin, child.Stdout, child.Stderr = os.Stdin, os.Stdout, os.Stderr
	child.Env, child.ExtraFiles = append(os.Environ(), supervisedVariable+"=1"), []*os.File{theirs}
	if err := errors.Join(child.Start(), theirs.Close()); err != nil {
		return nil, false, err
	}
	heard := make(chan byte)
	go func() {
		defer close(heard)
		for one := make([]byte, 1); ; heard <- one[0] {
			if _, err := heartbeat.Read(one); err != nil {
				return
			}
		}
	}()

	// A signal can fail only if the child has ended, which the pipe will tell.
	ticker := time.NewTicker(heartbeatInterval)
	defer ticker.Stop()
	var silence time.Duration // counted in ticks, so that it stands still while both are suspended
	for stopping, open := false, true; open; {
		var sign byte
		select {
		case sign, open = <-heard:
			silence, last = 0, last || sign == final
		case received := <-signals:
			if stopping && received != saveSignal {
				_ = child.Process.Kill()
			}
			stopping, last = true, true
		case <-ticker.C:
			if stopping { // again and again, since a child that has only just started ignores it
				_ = child.Process.Signal(saveSignal)
			}
			if silence += heartbeatInterval; silence >= timeout {
				note(cmd, "warning: training (process %d) has sent no heartbeat for %v", child.Process.Pid, timeout)
				silence, _ = 0, child.Process.Kill()
			}
		}
	}
	if err := child.Wait(); child.ProcessState == nil {
		return nil, false, err
	}
	return child.ProcessState, last, nil
}
