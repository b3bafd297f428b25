package data

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/internal/lines"
)

// textPair is a source sentence, its translation and their line's number.
type textPair struct {
	source, target string
	line           int
}

func (p textPair) blank() bool { return isBlank(p.source) || isBlank(p.target) }

func (p textPair) size() int { return len(p.source) + len(p.target) }

func isBlank(text string) bool { return strings.TrimSpace(text) == "" }

// readPairs gives each pair to yield, until yield returns false. Two inputs are aligned files,
// and one holds both sides.
func readPairs(inputs []*input, options Options, yield func(textPair) bool) error {
	readers := make([]*lines.Reader, len(inputs))
	for i, in := range inputs {
		if err := checkHasLines(in, in.lines()); err != nil {
			return err
		}
		readers[i] = in.lines()
		defer func() { _ = readers[i].Close() }()
	}
	if len(readers) == 1 {
		return readRecords(readers[0], options, yield)
	}
	source, target := readers[0], readers[1]
	for {
		pair, sides := textPair{}, 0
		if source.Scan() {
			pair.source, pair.line, sides = source.Text(), source.Number(), sides+1
		}
		if target.Scan() {
			pair.target, pair.line, sides = target.Text(), target.Number(), sides+1
		}
		if err := cmp.Or(source.Err(), target.Err()); err != nil || sides == 0 {
			return err
		}
		// Blank lines at the end of one file put nothing out of step.
		if sides == 1 && !isBlank(pair.source+pair.target) {
			break
		}
		if !yield(pair) {
			return nil
		}
	}
	sources, targets := countLines(source), countLines(target)
	if err := cmp.Or(source.Err(), target.Err()); err != nil {
		return err
	}
	return fault.Input("%s has %d %s but %s has %d: line N of one must translate line N of the other, and blank lines count",
		inputs[0].name, sources, plural(sources, "line"), inputs[1].name, targets)
}

// checkHasLines refuses an empty file, and one that would pass for a single pair since its lines
// end in CR alone. It closes the reader.
func checkHasLines(in *input, reader *lines.Reader) error {
	defer func() { _ = reader.Close() }()
	if !reader.Scan() {
		return cmp.Or(reader.Err(), fault.Input("%s is empty", in.name))
	}
	if strings.Contains(strings.TrimSpace(reader.Text()), "\r") && !reader.Scan() {
		return cmp.Or(reader.Err(), fault.Input("%s ends its lines with CR alone; save it with LF or CRLF line ends", in.name))
	}
	return nil
}

func countLines(reader *lines.Reader) int {
	for reader.Scan() {
		continue
	}
	return reader.Number()
}

// recordParser finds the two sides in a line that is not blank. It returns errHeader for a line
// that holds no pair.
type recordParser func(line string) (source, target string, err error)

func readRecords(reader *lines.Reader, options Options, yield func(textPair) bool) error {
	var parse recordParser
	for reader.Scan() {
		line, pair := reader.Text(), textPair{line: reader.Number()}
		if !isBlank(line) {
			if parse == nil {
				parse = parserFor(line, fields{options.SourceField, options.TargetField})
			}
			var err error
			if pair.source, pair.target, err = parse(line); errors.Is(err, errHeader) {
				continue
			} else if err != nil {
				return reader.Errorf("%w", err)
			}
		}
		if !yield(pair) {
			return nil
		}
	}
	return reader.Err()
}

// parserFor tells the format by the first line. Text may start with a brace too, but then it has
// a tab and is not valid JSON.
func parserFor(first string, named fields) recordParser {
	trimmed := strings.TrimSpace(first)
	if strings.ContainsAny(trimmed[:1], "{[") && (!strings.Contains(first, "\t") || json.Valid([]byte(trimmed))) {
		return (&jsonParser{fields: named}).parse
	}
	return (&tsvParser{fields: named}).parse
}

// fields names the two sides of a record. The zero value leaves them to be found.
type fields struct{ source, target string }

// usualFields finds two names that say by themselves which side is which.
func usualFields(names []string) (fields, bool) {
	find := func(usual ...string) string {
		for _, name := range names {
			if slices.ContainsFunc(usual, func(word string) bool { return strings.EqualFold(word, name) }) {
				return name
			}
		}
		return ""
	}
	found := fields{find("source", "src"), find("target", "tgt", "trg")}
	return found, found.source != "" && found.target != ""
}
