package data

import (
	"errors"

	"github.com/espalier/espalier/internal/lines"
)

// EachLine is [ReadLines] for a file that is too large to hold: it calls visit with each line and its
// number, from 1. It stops at visit's first error, and returns that with the file and line in front.
func EachLine(path string, visit func(number int, line string) error) error {
	reader, err := lines.Open(path)
	if err != nil {
		return err
	}
	for err == nil && reader.Scan() {
		if err = visit(reader.Number(), reader.Text()); err != nil {
			err = reader.Errorf("%w", err)
		}
	}
	return errors.Join(err, reader.Err(), reader.Close())
}
