package data

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A row is the cells of a CSV or TSV file that start on one line.
type row struct {
	cells []string
	line  int
}

// filled counts cells, less the empty ones that a spreadsheet leaves at the end of a row.
func (r row) filled() int {
	count := len(r.cells)
	for count > 0 && isBlank(r.cells[count-1]) {
		count--
	}
	return count
}

func (r row) headings() []string {
	names := make([]string, len(r.cells))
	for i, cell := range r.cells {
		names[i] = strings.Trim(strings.TrimSpace(cell), `"`)
	}
	return names
}

// A table picks the fields out of rows.
type table struct {
	format  Format
	fields  []field
	columns []int    // of each field, once the first row has been read
	width   int      // of the first row
	header  []string // that row, if it names the columns
}

func tableRecords(in *input, rows stream[row], fields []field) stream[record] {
	return func(yield func(record) bool) error {
		t := table{format: in.format, fields: fields}
		var rowErr error
		readErr := rows(func(r row) bool {
			values, err := t.values(r)
			if err != nil {
				rowErr = in.errorAt(r.line, "%w", err)
			}
			return err == nil && (values == nil || yield(record{values, r.line}))
		})
		return errors.Join(readErr, rowErr)
	}
}

// values returns nil for a header.
func (t *table) values(r row) ([]string, error) {
	values := make([]string, len(t.fields))
	switch {
	case r.filled() == 0:
		return values, nil
	case t.columns == nil:
		if err := t.chooseColumns(r); err != nil || t.header != nil {
			return nil, err
		}
	case t.width > 1 && slices.Equal(r.cells, t.header): // where files were joined
		return nil, nil
	case len(t.fields) > 1 && t.hasUsualHeadings(r):
		return nil, errors.New("a header below the first row; remove the rows above it")
	}
	if len(r.cells) <= slices.Max(t.columns) || r.filled() > t.width {
		return nil, fmt.Errorf("%d %s, but the first row has %d; only a quoted cell can hold the separator or a line break",
			len(r.cells), plural(len(r.cells), "column"), t.width)
	}
	for i, column := range t.columns {
		values[i] = r.cells[column]
	}
	return values, nil
}

func (t *table) hasUsualHeadings(r row) bool {
	names := r.headings()
	return !slices.ContainsFunc(t.fields, func(f field) bool { return field{usual: f.usual}.find(names) < 0 })
}

// These match a cell that is more likely a heading than a sentence. A CSV file nearly always has a header, and a TSV file
// often has none, so there a number or a single letter is taken for text.
var (
	csvHeading = regexp.MustCompile(`^[\p{Latin}\w-]+$`)
	tsvHeading = regexp.MustCompile(`^\p{Latin}[\p{Latin}\w-]+$`)
)

// chooseColumns reads the first row.
func (t *table) chooseColumns(r row) error {
	names, hasHeader := r.headings(), t.hasUsualHeadings(r)
	t.width = len(names)
	switch {
	case t.width < len(t.fields) && t.format == CSV:
		return fmt.Errorf("no comma or semicolon in the first row, %s; remove any rows above the table", list(names))
	case t.width < len(t.fields):
		return fmt.Errorf("no tab in the first row, %s; remove any rows above the table, or if the file is CSV or JSON, "+
			"give it that extension or name its format", list(names))
	case !hasHeader && t.fields[0].role == sourceName && t.fields[0].given == "":
		return t.chooseBarePair(r)
	}
	for _, f := range t.fields {
		column := f.find(names)
		if number, err := strconv.Atoi(f.given); err == nil {
			if column = number - 1; column < 0 || column >= t.width {
				return fmt.Errorf("no column %d: the first row has columns 1 to %d", number, t.width)
			}
		} else if column < 0 {
			return fmt.Errorf("%w (the header must be the first row; without one, number the columns from 1)", f.missing("heading", names))
		} else {
			hasHeader = true
		}
		t.columns = append(t.columns, column)
	}
	if hasHeader {
		t.header = r.cells
	}
	return nil
}

// chooseBarePair takes two columns with no header for a source and its target.
func (t *table) chooseBarePair(r row) error {
	const remedy = "name the source and target fields, by heading or, if there is no header, by number from 1"
	heading := tsvHeading
	if t.format == CSV {
		heading = csvHeading
	}
	switch names := r.headings(); {
	case r.filled() > 2:
		return fmt.Errorf("%d columns, %s; %s", r.filled(), list(names), remedy)
	case heading.MatchString(names[0]) && heading.MatchString(names[1]):
		return fmt.Errorf("%s may be headings or a pair; %s", list(names), remedy)
	}
	t.columns, t.width = []int{0, 1}, 2
	return nil
}
