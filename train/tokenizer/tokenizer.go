package tokenizer

import (
	"fmt"
	"hash/maphash"
	"iter"
	"strings"
	"sync/atomic"

	"golang.org/x/text/unicode/norm"
)

// The special ids, which are the same in every tokenizer but a byte-level one. Encode gives none of them.
const (
	Pad = 0
	Unk = 1
	BOS = 2
	EOS = 3
)

// MinSize is the size of the smallest vocabulary: the special ids and one id for each byte.
const MinSize = firstByte + 256

const (
	firstByte = 4
	wordStart = " " // unlike the customary "▁", a space cannot be mistaken for part of a word

	memoSlots     = 1 << 18
	memoWordBytes = 48
)

// Tokenizer is a fixed vocabulary and the rules for cutting text into it. It is safe for
// concurrent use.
type Tokenizer struct {
	pieces     []string // by id
	ids        map[string]int32
	merges     []pair // by rank
	rules      map[pair]rule
	wholeWords bool       // a word that is in the vocabulary is one token, whatever the merges say
	bytes      *byteLevel // nil unless it is of GPT-2's kind

	// memo holds recent words by hash. Most words of a text are repeats.
	memo []atomic.Pointer[encodedWord]
	seed maphash.Seed
}

type pair struct{ left, right int32 }

// A rule's rank counts from 1, which leaves the zero value to mean none.
type rule struct{ rank, merged int32 }

type encodedWord struct {
	word string
	ids  []int32
}

func reservedPieces() []string {
	pieces := []string{Pad: "<pad>", Unk: "<unk>", BOS: "<s>", EOS: "</s>"}
	for value := range 256 {
		pieces = append(pieces, fmt.Sprintf("<0x%02X>", value))
	}
	return pieces
}

// assemble needs pieces to spell every byte, and to hold the result of every merge.
func assemble(pieces []string, merges []pair, wholeWords bool) *Tokenizer {
	t := &Tokenizer{
		pieces: pieces, ids: make(map[string]int32, len(pieces)),
		merges: merges, rules: make(map[pair]rule, len(merges)), wholeWords: wholeWords,
		memo: make([]atomic.Pointer[encodedWord], memoSlots), seed: maphash.MakeSeed(),
	}
	for id, piece := range pieces {
		t.ids[piece] = int32(id)
	}
	for rank, merge := range merges {
		t.rules[merge] = rule{int32(rank) + 1, t.ids[pieces[merge.left]+pieces[merge.right]]}
	}
	return t
}

// Size is the number of ids, the special ones included.
func (t *Tokenizer) Size() int { return len(t.pieces) }

func words(text string) iter.Seq[string] { return strings.FieldsSeq(norm.NFC.String(text)) }

// Encode returns the ids of text, with no special id added. Blank text has none, unless the tokenizer
// is byte-level; in that case, text that spells an added token such as <|endoftext|> gives its id.
func (t *Tokenizer) Encode(text string) []int32 {
	ids := make([]int32, 0, len(text)/4+1)
	if t.bytes != nil {
		return t.appendBytes(ids, text)
	}
	for word := range words(text) {
		ids = t.appendWord(ids, word)
	}
	return ids
}

func (t *Tokenizer) appendWord(ids []int32, word string) []int32 {
	slot := &t.memo[maphash.String(t.seed, word)%memoSlots]
	if known := slot.Load(); known != nil && known.word == word {
		return append(ids, known.ids...)
	}
	var fresh []int32
	if t.bytes != nil {
		fresh = t.encodeWord(string(appendVisible(nil, word)))
	} else {
		fresh = t.encodeWord(wordStart + word)
	}
	if len(word) <= memoWordBytes {
		slot.Store(&encodedWord{strings.Clone(word), fresh}) // a copy, so the memo does not keep the whole text alive
	}
	return append(ids, fresh...)
}

// Decode returns the text of ids as one line of valid UTF-8. Pad, BOS and EOS give nothing. Unk,
// an id outside the vocabulary and bytes that spell no character give U+FFFD.
//
// A byte-level tokenizer keeps white space and line ends, and spells out its added tokens.
func (t *Tokenizer) Decode(ids []int32) string {
	var spelled []byte
	for _, id := range ids {
		spelled = t.appendToken(spelled, id)
	}
	text := strings.ToValidUTF8(string(spelled), replacement)
	if t.bytes != nil {
		return text
	}
	return strings.Trim(strings.Map(keepOnLine, text), " ")
}

// keepOnLine turns into a space whatever some reader takes for the end of a line or of the text.
func keepOnLine(character rune) rune {
	if strings.ContainsRune("\x00\n\v\f\r\x1c\x1d\x1e\u0085\u2028\u2029", character) {
		return ' '
	}
	return character
}
