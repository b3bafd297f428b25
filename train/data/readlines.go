package data

import "github.com/espalier/espalier/internal/lines"

// ReadLines returns every line of a text file, blank ones included, whatever compression, encoding and
// line ends a corpus may have. It suits a test set, whose lines must stay aligned and uncut.
func ReadLines(path string) ([]string, error) { return lines.ReadFile(path) }
