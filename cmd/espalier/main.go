// Espalier trains transformers for translation and language modelling, and prunes them as they train.
//
// Results go to standard output; progress and warnings go to standard error. The exit status is 0
// when the work is done, 1 when it failed, 2 for bad usage or input, and 3 when it does not fit in
// memory. Run "espalier help" for the commands.
package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"

	"github.com/espalier/espalier/cmd/espalier/internal/show"
	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/kernels"
)

// The exit statuses, which scripts rely on.
const (
	statusDone = iota
	statusFailed
	statusBadInput
	statusOutOfMemory
)

func main() {
	results := &stickyWriter{to: os.Stdout}
	root := newRootCommand()
	root.SetOut(results)
	err := withoutPanic(root.Execute)
	if err == nil {
		err = results.err
	}
	if err != nil && !errors.As(err, new(reported)) {
		waitForRankZero()
		showError(err)
	}
	os.Exit(exitStatus(err))
}

func showError(err error) {
	if err != nil {
		show.Line(os.Stderr, "espalier: %v", err)
	}
}

// A reported error has been shown already, by this process or another, and only sets the exit status.
type reported struct{ error }

func (r reported) Unwrap() error { return r.error }

// A childError passes on the exit status of another process.
type childError struct {
	error
	status int
}

func exitStatus(err error) int {
	var child childError
	switch {
	case err == nil:
		return statusDone
	case errors.As(err, &child):
		return child.status
	case errors.As(err, new(*kernels.OutOfMemoryError)):
		return statusOutOfMemory
	case fault.IsInput(err):
		return statusBadInput
	}
	return statusFailed
}

// withoutPanic keeps a bug from ending the process with Go's status 2, which would blame the input.
func withoutPanic(work func() error) (err error) {
	defer func() {
		cause := recover()
		switch {
		case cause == nil:
		case os.Getenv("ESPALIER_TRACE") != "":
			err = fmt.Errorf("internal error: %v\n%s", cause, debug.Stack())
		default:
			err = fmt.Errorf("internal error: %v; this is a bug, and ESPALIER_TRACE=1 shows where", cause)
		}
	}()
	return work()
}

// A stickyWriter keeps its first error, so that results lost to a full disk fail the command.
type stickyWriter struct {
	to  io.Writer
	err error
}

func (w *stickyWriter) Write(data []byte) (written int, err error) {
	if w.err == nil {
		written, w.err = w.to.Write(data)
	}
	return written, w.err
}

// closeInto is for defer: it adds a failure to close to the function's error.
func closeInto(err *error, closer io.Closer) { *err = errors.Join(*err, closer.Close()) }
