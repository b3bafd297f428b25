package data

import (
	"bytes"
	"cmp"
	"io"
	"strings"
	"unicode"

	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/internal/lines"
	"github.com/espalier/espalier/train/tokenizer"
)

// A passage is a stretch of a document, cut where that changes no token.
type passage struct {
	text string
	last bool // of its document
}

func (p passage) size() int { return len(p.text) }

// A textWriter makes the cache file of running text.
type textWriter struct {
	field string // empty unless the user named one
}

func (w textWriter) write(out io.Writer, key string, inputs []*input, options Options) error {
	in, vocabulary := inputs[0], options.Tokenizer
	if err := checkHasLines(in, in.lines().InParts()); err != nil {
		return err
	}
	if vocabulary == nil {
		var err error
		if vocabulary, err = w.learn(in, options); err != nil {
			return err
		}
	}
	writer, blank := newCacheWriter(out, key, vocabulary), true
	read := func(yield func(passage) bool) error {
		return w.read(in, !vocabulary.ByteLevel(), func(p passage) bool {
			writer.summary.Bytes += int64(p.size())
			blank = blank && isBlank(p.text)
			return yield(p)
		})
	}
	err := encodeInOrder(read, func(p passage) []int32 {
		ids := vocabulary.Encode(p.text)
		if p.last {
			ids = append(ids, vocabulary.End())
		}
		return ids
	}, func(ids []int32) error {
		for _, id := range ids {
			if id == vocabulary.End() {
				writer.summary.Documents++
			}
		}
		return writer.addText(ids)
	})
	if err = cmp.Or(in.checkUnchanged(), err); err != nil {
		return err
	}
	if blank {
		return fault.Input("%s has no text, only white space", in.name)
	}
	return writer.finish()
}

func (w textWriter) learn(in *input, options Options) (*tokenizer.Tokenizer, error) {
	var readErr error
	texts := func(yield func(string) bool) {
		readErr = w.read(in, options.Whitespace, func(p passage) bool { return yield(p.text) })
	}
	method := tokenizer.LearnByteLevel
	if options.Whitespace {
		method = tokenizer.LearnWhitespace
	}
	learned, err := method(texts, options.Vocab)
	return learned, cmp.Or(readErr, err)
}

// read gives each passage to yield, until that returns false. With byLine, each line of plain text that
// is not blank is a document.
func (w textWriter) read(in *input, byLine bool, yield func(passage) bool) error {
	reader := in.lines().InParts()
	defer func() { _ = reader.Close() }()
	if w.field != "" || startsWithObject(in) {
		return readDocuments(reader, cmp.Or(w.field, "text"), yield)
	}
	var held []byte
	begun := false // whether a passage of this document has gone out
	for reader.Scan() {
		if held = append(held, reader.Text()...); !reader.Continues() {
			held = append(held, '\n')
		}
		end, last := len(held), byLine && !reader.Continues()
		switch {
		case last && !begun && len(bytes.TrimSpace(held)) == 0:
			held = held[:0]
			continue
		case !last && end < chunkBytes:
			continue
		case !last:
			// No token runs from a word into white space, but white space may join the word after it.
			end = cmp.Or(len(bytes.TrimRightFunc(held, unicode.IsSpace)), end)
		}
		if !yield(passage{string(held[:end]), last}) {
			return nil
		}
		held, begun = append(held[:0], held[end:]...), !last
	}
	if reader.Err() == nil && !byLine {
		yield(passage{string(held), true})
	}
	return reader.Err()
}

// startsWithObject tells JSON by its start. An array or an indented object counts, so that it is refused and
// not learned as prose. Errors are left to the reading that follows.
func startsWithObject(in *input) bool {
	reader := in.lines().InParts()
	defer func() { _ = reader.Close() }()
	start := ""
	for len(start) < len(`[{"`) && reader.Scan() {
		start += strings.Join(strings.Fields(reader.Text()), "")
	}
	return strings.HasPrefix(strings.TrimPrefix(start, "["), `{"`)
}

func readDocuments(reader *lines.Reader, field string, yield func(passage) bool) error {
	var joined strings.Builder
	for reader.Scan() {
		if joined.WriteString(reader.Text()); reader.Continues() {
			continue
		}
		line := joined.String()
		if joined.Reset(); isBlank(line) {
			continue
		}
		object, err := parseObject(line)
		if err != nil {
			return reader.Errorf("%w", err)
		}
		document, err := sentence(object, field)
		if err != nil {
			return reader.Errorf("%w; name the field that holds the text", err)
		}
		if !isBlank(document) && !yield(passage{document, true}) {
			return nil
		}
	}
	return reader.Err()
}
