package ranks

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/kernels"
)

// A report is an error as it crosses between ranks, with what decides its exit status.
type report struct {
	Text   string
	Input  bool
	Memory *[2]int64 // the need and the limit, if memory ran out
}

func reportOf(err error) *report {
	if err == nil {
		return nil
	}
	r := &report{Text: err.Error(), Input: fault.IsInput(err)}
	if full := new(kernels.OutOfMemoryError); errors.As(err, &full) {
		r.Memory = &[2]int64{full.Need, full.Limit}
	}
	return r
}

func (r *report) kind() error {
	switch {
	case r.Memory != nil:
		return &kernels.OutOfMemoryError{Need: r.Memory[0], Limit: r.Memory[1]}
	case r.Input:
		return fault.Input("%s", r.Text)
	}
	return errors.New(r.Text)
}

// An agreedError is one that every rank got from the same call, so they are still in step.
type agreedError struct {
	text   string
	causes []error
}

func (e *agreedError) Error() string   { return e.text }
func (e *agreedError) Unwrap() []error { return e.causes }

// Agreed marks an error that every rank has come to at the same point, from what they shared.
func Agreed(err error) error {
	if err == nil {
		return nil
	}
	return &agreedError{err.Error(), []error{err}}
}

// IsAgreed reports whether all the ranks have err, from [Share] or [Agreed]. Of joined errors they must have
// every one, since a rank with another beside it has taken a path of its own.
func IsAgreed(err error) bool {
	switch err := err.(type) { //nolint:errorlint // This is the walk that errors.As would make, with "all" for "any".
	case *agreedError:
		return true
	case interface{ Unwrap() []error }:
		return !slices.ContainsFunc(err.Unwrap(), func(part error) bool { return !IsAgreed(part) })
	case interface{ Unwrap() error }:
		return IsAgreed(err.Unwrap())
	}
	return false
}

// Share gives every rank each rank's value, which must survive JSON. If any of them passes an error, they
// all get the values and an error that names those ranks. If the world has failed there are no values.
func Share[T any](w *World, mine T, own error) ([]T, error) {
	if w.Size() == 1 {
		return []T{mine}, own
	}
	type message struct {
		Value  T
		Report *report `json:",omitempty"`
	}
	text, err := json.Marshal(message{mine, reportOf(own)})
	if err != nil {
		return nil, w.Abort(err)
	}
	texts, err := w.gather(text)
	if err != nil {
		return nil, err
	}
	values, reports := make([]T, w.size), make([]*report, w.size)
	for rank, text := range texts {
		var m message
		if err := json.Unmarshal(text, &m); err != nil {
			return nil, w.Abort(fmt.Errorf("rank %d is out of step with this one, or another program: %w", rank, err))
		}
		values[rank], reports[rank] = m.Value, m.Report
	}
	return values, w.combine(reports, own)
}

// Agree is [Share] for an error alone.
func (w *World) Agree(own error) error {
	_, err := Share(w, struct{}{}, own)
	return err
}

// BroadcastFile copies rank 0's file, which it has just opened, into the file of each other rank. A rank that needs no
// copy passes nil. There must be two or more ranks, and errors are as in [Share].
func (w *World) BroadcastFile(file *os.File, own error) error {
	var size int64
	if w.rank == 0 && own == nil {
		size, own = file.Seek(0, io.SeekEnd)
	}
	sizes, err := Share(w, size, own)
	if err != nil {
		return err
	}
	// A rank with an error of its own stays to the end, so that the others are not left waiting.
	buffer := make([]byte, min(sizes[0], 4<<20))
	for at := int64(0); at < sizes[0]; at += int64(len(buffer)) {
		piece := buffer[:min(sizes[0]-at, int64(len(buffer)))]
		if w.rank == 0 && own == nil {
			_, own = file.ReadAt(piece, at)
		}
		if err := w.run(&collective{copied: piece}); err != nil {
			return err
		}
		if w.rank != 0 && file != nil && own == nil {
			_, own = file.Write(piece)
		}
	}
	return w.Agree(own)
}

// combine says each distinct error once, with the ranks that had it unless all did.
func (w *World) combine(reports []*report, own error) error {
	var texts []string
	var causes []error
	had := map[string][]int{}
	for rank, r := range reports {
		if r == nil {
			continue
		}
		if had[r.Text] = append(had[r.Text], rank); len(had[r.Text]) == 1 {
			texts, causes = append(texts, r.Text), append(causes, r.kind())
		}
	}
	if texts == nil {
		return nil
	}
	for i, text := range texts {
		if len(had[text]) < w.size {
			texts[i] = w.Names(had[text]) + ": " + text
		}
	}
	if own != nil {
		causes = slices.Insert(causes, 0, own)
	}
	return &agreedError{strings.Join(texts, "\n"), causes}
}

// Names returns the words for some ranks in a message.
func (w *World) Names(ranks []int) string {
	if len(ranks) == 1 {
		return w.Name(ranks[0])
	}
	return "ranks " + strings.ReplaceAll(strings.Trim(fmt.Sprint(ranks), "[]"), " ", ", ")
}
