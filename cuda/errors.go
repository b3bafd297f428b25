package cuda

import (
	"errors"
	"fmt"

	"github.com/espalier/espalier/internal/units"
)

// ErrNoGPU means that this process has no NVIDIA GPU. It may come wrapped with the reason.
var ErrNoGPU = errors.New("no NVIDIA GPU")

// An UnusableError reports something missing that keeps a GPU from being used.
type UnusableError struct {
	Problem string
	Remedy  string
}

func (e *UnusableError) Error() string { return e.Problem + ": " + e.Remedy }

// An OutOfMemoryError reports a call that the driver refused for lack of memory. The context is
// still usable.
type OutOfMemoryError struct {
	Call        string // the driver's function
	Need        int64  // the bytes asked for, or 0 if the driver wanted them for itself
	Free, Total int64  // the device's memory just after the refusal
}

func (e *OutOfMemoryError) Error() string {
	text := e.Call + ": out of memory"
	if e.Need > 0 {
		text += " for " + units.Bytes(e.Need)
	}
	if e.Total > 0 {
		text += fmt.Sprintf(", with %s of the GPU's %s free", units.Bytes(e.Free), units.Bytes(e.Total))
	}
	return text
}
