package kernels

import (
	"fmt"
	"strings"

	"github.com/espalier/espalier/internal/units"
)

// A ShapeError reports tensors that do not fit an op.
type ShapeError struct {
	Op      string
	Problem string // what is wrong, with the shapes
	File    string // where the model's code asked for the op, if known
	Line    int
}

func (e *ShapeError) Error() string {
	if e.File == "" {
		return fmt.Sprintf("%s: %s", e.Op, e.Problem)
	}
	return fmt.Sprintf("%s:%d: %s: %s", e.File, e.Line, e.Op, e.Problem)
}

// A MemoryPart is one named line of a memory table.
type MemoryPart struct {
	Name  string `json:"name"`
	Bytes int64  `json:"bytes"`
}

// An OutOfMemoryError reports work that does not fit, whether a plan or the driver found that out.
type OutOfMemoryError struct {
	Need, Limit int64        // bytes
	Parts       []MemoryPart // what Need is made of, if known
	Largest     []MemoryPart // the largest single values, if known
	Advice      []string     // what would help
	Err         error        // the driver's or the system's error, if it refused
}

func (e *OutOfMemoryError) Error() string {
	var text strings.Builder
	fmt.Fprintf(&text, "out of memory: %s needed, %s available", units.Bytes(e.Need), units.Bytes(e.Limit))
	if e.Err != nil {
		fmt.Fprintf(&text, " (%v)", e.Err)
	}
	for _, part := range e.Parts {
		fmt.Fprintf(&text, "\n  %-24s %10s", part.Name, units.Bytes(part.Bytes))
	}
	if len(e.Largest) > 0 {
		text.WriteString("\nlargest values:")
	}
	for _, part := range e.Largest {
		fmt.Fprintf(&text, "\n  %-40s %10s", part.Name, units.Bytes(part.Bytes))
	}
	if len(e.Advice) > 0 {
		text.WriteString("\nwhat would help:\n  " + strings.Join(e.Advice, "\n  "))
	}
	return text.String()
}

func (e *OutOfMemoryError) Unwrap() error { return e.Err }
