package data

import (
	"bytes"
	"cmp"
	"unicode"
	"unicode/utf8"

	"github.com/espalier/espalier/internal/fault"
)

// A passage is a stretch of a document, cut where that changes no token.
type passage struct {
	text      string
	last      bool // of its document
	continued bool // whether it goes on from the passage before
	// unended marks the end of a file that lacks its last LF. A tokenizer is learned, and the fingerprint is made, as if
	// it were there: editors add it unasked, and stored runs have such fingerprints.
	unended bool
}

// ended is the text with the LF that it may lack.
func (p passage) ended() string {
	if p.unended {
		return p.text + "\n"
	}
	return p.text
}

func (p passage) size() int { return len(p.text) }

// openPassages reads the documents of any format. With byLine, each line of plain text that is not blank is one.
func openPassages(in *input, fieldName string, byLine bool) (stream[passage], error) {
	if in.format != PlainText {
		records, err := openRecords(in, field{role: "text", given: fieldName, usual: []string{"text"}})
		return func(yield func(passage) bool) error {
			return records(func(r record) bool { return isBlank(r.values[0]) || yield(passage{text: r.values[0], last: true}) })
		}, err
	}
	if fieldName != "" {
		return nil, fault.Input("%s is read as plain text, which has no field %q; if it is JSON, CSV or TSV, "+
			"give it that extension or name its format", in.name, fieldName)
	}
	return func(yield func(passage) bool) error { return readPlainText(in, byLine, yield) }, checkHasLines(in, in.lines().InParts())
}

func readPlainText(in *input, byLine bool, yield func(passage) bool) error {
	reader := in.lines().InParts()
	defer func() { _ = reader.Close() }()
	var held []byte
	begun := false // whether a passage of this document has gone out
	unended := false
	for reader.Scan() {
		held = append(held, reader.Text()...)
		if reader.HasLF() {
			held = append(held, '\n')
		}
		unended = !reader.HasLF() && !reader.Continues()
		end, last := len(held), byLine && !reader.Continues()
		switch {
		case last && !begun && len(bytes.TrimSpace(held)) == 0:
			held = held[:0]
			continue
		case !last && end < chunkBytes:
			continue
		case !last:
			end = wordEnd(held, reader.Continues())
		}
		if !yield(passage{string(held[:end]), last, begun, last && unended}) {
			return nil
		}
		held, begun = append(held[:0], held[end:]...), !last
	}
	if reader.Err() == nil && !byLine {
		yield(passage{string(held), true, begun, unended})
	}
	return reader.Err()
}

// wordEnd finds a late place to cut text. No token runs from a word into a space, but a space may join the word after
// it, and a line end the punctuation before it. A part of a long line has been cut at such a place already.
func wordEnd(text []byte, isPart bool) int {
	end := len(bytes.TrimRightFunc(text, unicode.IsSpace))
	if isPart {
		return cmp.Or(end, len(text))
	}
	for space := len(text) - 1; space > 0; space-- {
		if text[space] == ' ' {
			if before, _ := utf8.DecodeLastRune(text[:space]); !unicode.IsSpace(before) {
				return space
			}
		}
	}
	return cmp.Or(end, len(text))
}
