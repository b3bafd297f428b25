package data

import (
	"errors"

	"github.com/espalier/espalier/internal/lines"
)

// ReadLines returns every line of a text file, blank ones included, whatever compression, encoding and
// line ends a corpus may have. It suits a test set, whose lines must stay aligned and uncut.
func ReadLines(path string) ([]string, error) { return lines.ReadFile(path) }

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
