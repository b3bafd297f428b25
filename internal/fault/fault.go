// Package fault marks the errors that the user's input or settings caused, which the command
// reports with exit status 2.
package fault

import (
	"errors"
	"fmt"
)

type inputError struct{ error }

func (e inputError) Unwrap() error { return e.error }

// Input is fmt.Errorf for an error in the user's files or settings.
func Input(format string, args ...any) error { return inputError{fmt.Errorf(format, args...)} }

// IsInput reports whether err, or an error that it wraps, came from Input.
func IsInput(err error) bool { return errors.As(err, new(inputError)) }
