// Package show prints lines, tables and JSON. Names and messages come from users' files, so nothing
// in them is allowed to act on a terminal.
package show

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"unicode"

	"github.com/jedib0t/go-pretty/v6/table"
	"github.com/jedib0t/go-pretty/v6/text"
	"golang.org/x/term"
	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

// Line prints text that may span lines, and ends it with a newline.
func Line(w io.Writer, format string, args ...any) {
	fmt.Fprintln(w, escape(fmt.Sprintf(format, args...), "\n\t"))
}

// escape spells out control characters, other than those to keep.
func escape(raw, keep string) string {
	var safe strings.Builder
	for _, r := range raw {
		if (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) && !strings.ContainsRune(keep, r) {
			safe.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			safe.WriteRune(r)
		}
	}
	return safe.String()
}

// Table prints rows under a header. A column whose heading starts with ">" is aligned to the right.
func Table(w io.Writer, header []string, rows [][]string) {
	grid := table.NewWriter()
	style := table.StyleLight
	style.Format.Header = text.FormatDefault
	grid.SetStyle(style)
	var headings table.Row
	var columns []table.ColumnConfig
	for i, heading := range header {
		heading, right := strings.CutPrefix(heading, ">")
		if right {
			columns = append(columns, table.ColumnConfig{Number: i + 1, Align: text.AlignRight, AlignHeader: text.AlignRight})
		}
		headings = append(headings, heading)
	}
	grid.AppendHeader(headings)
	grid.SetColumnConfigs(columns)
	for _, row := range rows {
		cells := make(table.Row, len(row))
		for i, cell := range row {
			cells[i] = escape(cell, "")
		}
		grid.AppendRow(cells)
	}
	fmt.Fprintln(w, grid.Render())
}

// JSON prints value on one line.
func JSON(w io.Writer, value any) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// Count writes a number with commas between its thousands.
func Count[T int | int64](number T) string {
	return message.NewPrinter(language.English).Sprintf("%d", number)
}

// Percent writes a share of 1 as a percentage.
func Percent(share float64) string { return fmt.Sprintf("%.1f%%", 100*share) }

// IsTerminal reports whether a person is watching w, on a terminal that can redraw a line.
func IsTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb"
}
