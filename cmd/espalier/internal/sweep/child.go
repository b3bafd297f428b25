package sweep

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
)

const logName = "log.txt"

// A childError is what a process said as it failed.
type childError struct {
	message string
	status  int
}

func (e childError) Error() string { return e.message }

// call runs one of espalier's commands for the run in dir, and returns its standard output. Its standard error
// goes to that run's log. When ctx ends it gets SIGTERM, on which training saves.
func (s *Sweep) call(ctx context.Context, dir string, input []byte, arguments ...string) (output []byte, err error) {
	log, err := os.OpenFile(filepath.Join(dir, logName), os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, log.Close()) }()
	if _, err := fmt.Fprintf(log, "espalier %q\n", arguments); err != nil {
		return nil, err
	}
	start, err := log.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, err
	}
	child := exec.CommandContext(ctx, s.Program, arguments...)
	child.Stdin, child.Stderr = bytes.NewReader(input), log
	child.Env = append(os.Environ(), "ESPALIER_ALONE=1") // or, under a launcher, it would wait for MPI peers
	child.Cancel = func() error { return child.Process.Signal(syscall.SIGTERM) }
	// In the terminal's group, Ctrl-C would reach it twice, and the second signal stops it unsaved.
	child.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	endWithParent(child.SysProcAttr)
	runtime.LockOSThread() // The parent that it ends with is this thread.
	output, failed := child.Output()
	runtime.UnlockOSThread()

	said, err := io.ReadAll(io.NewSectionReader(log, start, 1<<62))
	for line := range strings.Lines(string(said)) {
		if warning, found := strings.CutPrefix(strings.TrimSpace(line), "warning: "); found {
			s.note("warning: %s: %s", filepath.Base(dir), warning)
		}
	}
	if exit := new(exec.ExitError); errors.As(failed, &exit) {
		_, message, found := strings.Cut("\n"+string(said), "\nespalier: ")
		if !found {
			message = exit.Error()
		}
		failed = childError{fmt.Sprintf("%s (see %s)", strings.TrimSpace(message), log.Name()), exit.ExitCode()}
	}
	return output, errors.Join(failed, err)
}
