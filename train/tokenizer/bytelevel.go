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
		if characters[value] = value; value == ' ' || !unicode.IsPrint(value) {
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

// An addedToken is picked out of the text before anything else, wherever it stands.
type addedToken struct {
	ID      int32  `json:"id"`
	Content string `json:"content"`
	// These three must be false.
	SingleWord bool `json:"single_word"`
	StripLeft  bool `json:"lstrip"`
	StripRight bool `json:"rstrip"`
	// Normalized tokens are looked for only between the others.
	Normalized bool `json:"normalized"`
	Special    bool `json:"special"`
}

// byteLevel is what a byte-level tokenizer has beside its pieces and merges.
type byteLevel struct {
	added []addedToken // by rising id
	own   int          // how many of the pieces are in model.vocab, before those that were only added
	end   int32
}

// ByteLevel reports whether t works as GPT-2's does. It then keeps text exactly, line ends included,
// and [Pad], [Unk], [BOS] and [EOS] are ordinary ids.
func (t *Tokenizer) ByteLevel() bool { return t.bytes != nil }

// End returns the id that ends a text: [EOS], or for a byte-level tokenizer that of <|endoftext|>.
func (t *Tokenizer) End() int32 {
	if t.bytes == nil {
		return EOS
	}
	return t.bytes.end
}

// appendBytes is Encode for a byte-level tokenizer.
func (t *Tokenizer) appendBytes(ids []int32, text string) []int32 {
	for outer, id := range t.bytes.split(text, false) {
		for inner, id := range t.bytes.split(outer, true) {
			for run := range byteRuns(inner) {
				ids = t.appendWord(ids, run)
			}
			ids = append(ids, id...)
		}
		ids = append(ids, id...)
	}
	return ids
}

// split yields each stretch of plain text, with the id of the added token that ends it, if one does.
// The leftmost token goes first, and the longest among those.
func (b *byteLevel) split(text string, normalized bool) iter.Seq2[string, []int32] {
	return func(yield func(string, []int32) bool) {
		var first [256]bool
		for _, token := range b.added {
			first[token.Content[0]] = first[token.Content[0]] || token.Normalized == normalized
		}
		start := 0
		for at := 0; at < len(text); at++ {
			if !first[text[at]] {
				continue
			}
			var found addedToken
			for _, token := range b.added {
				if token.Normalized == normalized && len(token.Content) > len(found.Content) && strings.HasPrefix(text[at:], token.Content) {
					found = token
				}
			}
			if found.Content != "" {
				if !yield(text[start:at], []int32{found.ID}) {
					return
				}
				start = at + len(found.Content)
				at = start - 1
			}
		}
		yield(text[start:], nil)
	}
}

var contractions = []string{"'s", "'t", "'re", "'ve", "'m", "'ll", "'d"}

// byteRuns cuts text as GPT-2's pattern does, which needs a look-ahead that package regexp lacks. A run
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

// appendToken appends the bytes that a byte-level piece stands for.
func (b *byteLevel) appendToken(text []byte, id int32, piece string) []byte {
	if _, isAdded := slices.BinarySearchFunc(b.added, id, func(a addedToken, id int32) int { return int(a.ID - id) }); isAdded {
		return append(text, piece...)
	}
	for _, character := range piece {
		if value, found := byteOf[character]; found {
			text = append(text, value)
		} else {
			text = utf8.AppendRune(text, character)
		}
	}
	return text
}

// LearnByteLevel learns a tokenizer of GPT-2's kind, with at most size ids: the 256 bytes, merges of
// them, and last <|endoftext|>. The same texts give the same tokenizer.
func LearnByteLevel(texts iter.Seq[string], size int) (*Tokenizer, error) {
	if err := checkSize(size); err != nil {
		return nil, err
	}
	counts := newCounter(countBudget)
	var visible []byte
	for text := range texts {
		for document := range strings.SplitSeq(text, endOfText) {
			for run := range byteRuns(document) {
				visible = appendVisible(visible[:0], run[:min(len(run), maxRunBytes)])
				counts.add(visible, 1)
			}
		}
	}
	// The learner counts on the reserved pieces, which are dropped afterwards.
	pieces := reservedPieces()
	for _, character := range characterOf {
		pieces = append(pieces, string(character))
	}
	learner := newLearner(pieces, counts.ranked())
	learner.mergeUpTo(MinSize + size - 1)
	for i, merge := range learner.merges {
		learner.merges[i] = pair{merge.left - MinSize, merge.right - MinSize}
	}
	t := assemble(append(learner.pieces[MinSize:], endOfText), learner.merges, false)
	end := int32(t.Size() - 1)
	t.bytes = &byteLevel{added: []addedToken{{ID: end, Content: endOfText, Special: true}}, own: t.Size(), end: end}
	return t, nil
}
