package data

import (
	"cmp"
	"encoding/csv"
	"errors"
	"io"
	"strings"
)

// separators are those that programs write in a file named .csv. Much of the world has a decimal comma, and so semicolons.
var separators = []rune{',', ';', '\t'}

// A dialect is a way to write CSV.
type dialect struct {
	separator rune
	spaced    bool // whether a space may follow the separator
}

func (d dialect) reader(text io.Reader) *csv.Reader {
	reader := csv.NewReader(text)
	// LazyQuotes stays off: with it, a sentence's opening quotation mark would swallow the lines that follow.
	reader.Comma, reader.TrimLeadingSpace, reader.FieldsPerRecord = d.separator, d.spaced, -1
	return reader
}

func (d dialect) rows(in *input) stream[row] {
	return func(yield func(row) bool) error {
		text := in.lines().InParts()
		defer func() { _ = text.Close() }()
		reader := d.reader(text)
		for {
			cells, err := reader.Read()
			var broken *csv.ParseError
			switch {
			case text.Err() != nil || errors.Is(err, io.EOF):
				return text.Err()
			case errors.As(err, &broken):
				return in.errorAt(broken.StartLine, "%w; a cell with quotation marks must be wrapped in two more, "+
					`and have its own doubled, as in "say ""yes"""`, broken.Err)
			case err != nil:
				return err
			}
			line, _ := reader.FieldPos(0)
			forExcel := line == 1 && strings.HasPrefix(cells[0], "sep=") && len(cells[0]) <= len("sep=;")
			if !forExcel && !yield(row{cells, line}) {
				return nil
			}
		}
	}
}

// openCSV finds the separator: the one that parts the first row or, where several do, with which the whole file reads.
func openCSV(in *input, fields []field) (stream[record], error) {
	first := in.firstLine()
	var parting, all []stream[record]
	for _, separator := range separators {
		d := dialect{separator, separator != '\t' && strings.Contains(first, string(separator)+" ")}
		records := tableRecords(in, d.rows(in), fields)
		all = append(all, records)
		_ = d.rows(in)(func(r row) bool { // Errors are left to the reading that follows.
			if r.filled() > 0 && len(r.cells) > 1 {
				parting = append(parting, records)
			}
			return r.filled() == 0
		})
	}
	candidates := parting
	if len(parting) == 1 {
		return parting[0], nil
	} else if len(parting) == 0 { // One column reads the same with any separator that its cells lack.
		candidates = all
	}
	var readable []stream[record]
	var firstErr error
	for _, records := range candidates {
		err := records(func(record) bool { return true })
		firstErr = cmp.Or(firstErr, err)
		if err == nil {
			readable = append(readable, records)
		}
	}
	switch {
	case len(readable) == 0:
		return nil, firstErr
	case len(readable) > 1 && len(parting) > 0:
		return nil, in.errorAt(1, "more than one of comma, semicolon and tab could be the separator; add a header that names the columns")
	}
	return readable[0], nil
}
