package tokenizer

import (
	"strings"
	"unicode/utf8"
)

const replacement = "\uFFFD"

// appendToken appends the bytes that id stands for, which may be part of a character.
func (t *Tokenizer) appendToken(text []byte, id int32) []byte {
	switch {
	case id < 0 || int(id) >= len(t.pieces):
		return append(text, replacement...)
	case t.bytes != nil:
		return t.bytes.appendToken(text, id, t.pieces[id])
	case id == Unk:
		return append(text, replacement...)
	case id >= MinSize:
		return append(text, t.pieces[id]...)
	case id >= firstByte:
		return append(text, byte(id-firstByte))
	}
	return text
}

// A Stream decodes ids as they come, and gives out only whole characters.
type Stream struct {
	tokenizer *Tokenizer
	held      []byte // the start of a character
}

// NewStream starts a text.
func (t *Tokenizer) NewStream() *Stream { return &Stream{tokenizer: t} }

// Add returns the text that id completes, which may be none. Bytes that spell no character give U+FFFD.
func (s *Stream) Add(id int32) string {
	text := s.tokenizer.appendToken(s.held, id)
	whole := len(text)
	for start := max(0, whole-utf8.UTFMax+1); start < whole; start++ {
		if !utf8.FullRune(text[start:]) {
			whole = start
		}
	}
	s.held = text[whole:]
	return strings.ToValidUTF8(string(text[:whole]), replacement)
}

// Flush ends the text. It returns U+FFFD if that stops inside a character.
func (s *Stream) Flush() string {
	held := s.held
	s.held = nil
	return strings.ToValidUTF8(string(held), replacement)
}
