package data

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

var errHeader = errors.New("the line is a header")

// tsvParser splits at every tab. encoding/csv would take a sentence's opening quotation mark for
// quoting, and swallow the lines that follow.
type tsvParser struct {
	fields
	width                      int // of the first row, once it has been read
	sourceColumn, targetColumn int
	header                     string // the first row, if it names the columns
}

func (p *tsvParser) parse(line string) (source, target string, err error) {
	cells := strings.Split(line, "\t")
	if p.width == 0 {
		hasHeader, err := p.chooseColumns(cells)
		if err != nil {
			return "", "", err
		}
		if hasHeader {
			p.header = line
		}
	}
	if line == p.header { // again, too, where files were joined
		return "", "", errHeader
	}
	if _, isHeader := usualFields(headings(cells)); isHeader {
		return "", "", errors.New("a header below the first row; remove the rows above it")
	}
	if len(cells) <= max(p.sourceColumn, p.targetColumn) || filled(cells) > p.width {
		return "", "", fmt.Errorf("%d tab-separated %s, but the first row has %d; a sentence cannot hold a tab or a line break",
			len(cells), plural(len(cells), "column"), p.width)
	}
	return p.unquote(cells[p.sourceColumn]), p.unquote(cells[p.targetColumn]), nil
}

// chooseColumns reads the first row, and reports whether it names the columns.
func (p *tsvParser) chooseColumns(cells []string) (bool, error) {
	if p.width = len(cells); p.width == 1 {
		return false, errors.New("no tab: a corpus in one file must be tab-separated values or JSON Lines")
	}
	names := headings(cells)
	usual, hasHeader := usualFields(names)
	if p.fields == (fields{}) {
		switch {
		case hasHeader:
			p.fields = usual
		case filled(cells) > 2:
			return false, fmt.Errorf("%d tab-separated columns; name the source and target fields, by header or by number from 1", filled(cells))
		default:
			p.sourceColumn, p.targetColumn, p.width = 0, 1, 2
			return false, nil
		}
	}
	sourceNumber, sourceErr := strconv.Atoi(p.source)
	targetNumber, targetErr := strconv.Atoi(p.target)
	if sourceErr != nil || targetErr != nil {
		sourceNumber, targetNumber = slices.Index(names, p.source)+1, slices.Index(names, p.target)+1
		hasHeader = true
	}
	if min(sourceNumber, targetNumber) < 1 || max(sourceNumber, targetNumber) > p.width {
		return false, fmt.Errorf("the columns %q and %q are not both among the %d of the first row: %s", p.source, p.target, p.width, list(names))
	}
	p.sourceColumn, p.targetColumn = sourceNumber-1, targetNumber-1
	return hasHeader, nil
}

func headings(cells []string) []string {
	names := make([]string, len(cells))
	for i, cell := range cells {
		names[i] = strings.Trim(cell, `" `)
	}
	return names
}

// filled counts cells, less the empty ones that a spreadsheet leaves at the end of a row.
func filled(cells []string) int {
	count := len(cells)
	for count > 0 && isBlank(cells[count-1]) {
		count--
	}
	return count
}

// unquote undoes what spreadsheets and pandas do to a cell with quotation marks: they wrap it in
// two more, and double those inside. A quoted header shows that every cell is wrapped. Marks in any
// other arrangement are the sentence's own.
func (p *tsvParser) unquote(cell string) string {
	inner, opens := strings.CutPrefix(cell, `"`)
	inner, closes := strings.CutSuffix(inner, `"`)
	wrapped := opens && closes && (strings.HasPrefix(p.header, `"`) || strings.Contains(inner, `""`))
	if !wrapped || strings.Contains(strings.ReplaceAll(inner, `""`, ""), `"`) {
		return cell
	}
	return strings.ReplaceAll(inner, `""`, `"`)
}

// list quotes the first few names, each cut short, for an error.
func list(names []string) string {
	const most = 8
	if len(names) > most {
		return fmt.Sprintf("%.30q and %d more", names[:most], len(names)-most)
	}
	return fmt.Sprintf("%.30q", names)
}
