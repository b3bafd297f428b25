package tokenizer

import (
	"iter"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// endOfText is GPT-2's token between two documents.
const endOfText = "<|endoftext|>"

// A byte-level vocabulary writes each byte as a visible character: its own in Latin-1 if that is
// visible, and otherwise the next unused one from U+0100 on.
var characterOf, byteOf = func() (characters [256]rune, bytes map[rune]byte) {
	bytes, spare := map[rune]byte{}, rune(256)
	for value := range rune(256) {
		characters[value] = value
		if value == ' ' || !unicode.IsPrint(value) {
			characters[value], spare = spare, spare+1
		}
		bytes[characters[value]] = byte(value)
	}
	return characters, bytes
}()

func appendVisible(visible []byte, text string) []byte {
	for i := range len(text) {
		visible = utf8.AppendRune(visible, characterOf[text[i]])
	}
	return visible
}

// appendInvisible undoes appendVisible. A piece with any other character, such as an added token, stands for itself.
func appendInvisible(text []byte, piece string) []byte {
	start := len(text)
	for _, character := range piece {
		value, found := byteOf[character]
		if !found {
			return append(text[:start], piece...)
		}
		text = append(text, value)
	}
	return text
}

// hasByteCharacters reports whether the character of every byte is a piece.
func (v *vocabulary) hasByteCharacters() bool {
	return !slices.ContainsFunc(characterOf[:], func(character rune) bool { return v.id(string(character)) == noID })
}

func readByteLevel(o *object) (steps []splitter) {
	o.ignore("trim_offsets")
	if optional(o, "add_prefix_space", false) {
		steps = append(steps, splitter{split: func(text string, next stage) { next.add(" " + strings.TrimPrefix(text, " ")) }})
	}
	if optional(o, "use_regex", true) {
		steps = append(steps, splitter{givesWords: true, split: func(text string, next stage) {
			for run := range byteRuns(text) {
				next.add(run)
			}
		}})
	}
	return append(steps, splitter{isByteLevel: true, split: func(text string, next stage) { next.add(string(appendVisible(nil, text))) }})
}

func (t *Tokenizer) isByteLevel() bool {
	return slices.ContainsFunc(t.splitters, func(s splitter) bool { return s.isByteLevel })
}

var contractions = []string{"'s", "'t", "'re", "'ve", "'m", "'ll", "'d"}

// byteRuns cuts text as GPT-2's pattern does, several times as fast as a regular expression. A run
// is a contraction; or letters, digits or other signs after at most one space; or white space.
func byteRuns(text string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for text != "" {
			length := byteRunLength(text)
			if !yield(text[:length]) {
				return
			}
			text = text[length:]
		}
	}
}

func byteRunLength(text string) int {
	if text[0] == '\'' {
		if at := slices.IndexFunc(contractions, func(c string) bool { return strings.HasPrefix(text, c) }); at >= 0 {
			return len(contractions[at])
		}
	}
	rest := strings.TrimPrefix(text, " ")
	if first, _ := utf8.DecodeRuneInString(rest); rest != "" && !unicode.IsSpace(first) {
		wanted := patternClass(first)
		return len(text) - len(strings.TrimLeftFunc(rest, func(c rune) bool { return !unicode.IsSpace(c) && patternClass(c) == wanted }))
	}
	// White space leaves its last character to what follows, unless that would leave it nothing.
	length := len(text) - len(strings.TrimLeftFunc(text, unicode.IsSpace))
	if _, last := utf8.DecodeLastRuneInString(text[:length]); length < len(text) && last < length {
		return length - last
	}
	return length
}
