package tokenizer

import (
	"fmt"
	"hash/maphash"
	"iter"
	"strings"
	"sync/atomic"

	"golang.org/x/text/unicode/norm"
)

// The special ids, which are the same in every tokenizer. Encode gives none of them.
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
	wholeWords bool // a word that is in the vocabulary is one token, whatever the merges say

	// memo holds recent words by hash. Most words of a text are repeats.
	memo []atomic.Pointer[encodedWord]
	seed maphash.Seed
}

type pair struct{ left, right int32 }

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

// assemble needs pieces to start with the reserved ones, and to hold the result of every merge.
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
		t.rules[merge] = rule{int32(rank), t.ids[pieces[merge.left]+pieces[merge.right]]}
	}
	return t
}

// Size is the number of ids, the special ones included.
func (t *Tokenizer) Size() int { return len(t.pieces) }

func words(text string) iter.Seq[string] { return strings.FieldsSeq(norm.NFC.String(text)) }

// Encode returns the ids of text, with no special id added. Blank text has none.
func (t *Tokenizer) Encode(text string) []int32 {
	ids := make([]int32, 0, len(text)/4+1)
	for word := range words(text) {
		slot := &t.memo[maphash.String(t.seed, word)%memoSlots]
		if known := slot.Load(); known != nil && known.word == word {
			ids = append(ids, known.ids...)
			continue
		}
		marked := wordStart + word // a copy, so the memo does not keep the whole text alive
		fresh := t.encodeWord(marked)
		if len(word) <= memoWordBytes {
			slot.Store(&encodedWord{marked[len(wordStart):], fresh})
		}
		ids = append(ids, fresh...)
	}
	return ids
}

// Decode returns the text of ids as one line of valid UTF-8. Pad, BOS and EOS give nothing. Unk,
// an id outside the vocabulary and bytes that spell no character give U+FFFD.
func (t *Tokenizer) Decode(ids []int32) string {
	const replacement = "\uFFFD"
	var text strings.Builder
	for _, id := range ids {
		switch {
		case id == Unk || id < 0 || int(id) >= len(t.pieces):
			text.WriteString(replacement)
		case id >= MinSize:
			text.WriteString(t.pieces[id])
		case id >= firstByte:
			text.WriteByte(byte(id - firstByte))
		}
	}
	return strings.Trim(strings.Map(keepOnLine, strings.ToValidUTF8(text.String(), replacement)), " ")
}

// keepOnLine turns into a space whatever some reader takes for the end of a line or of the text.
func keepOnLine(character rune) rune {
	if strings.ContainsRune("\x00\n\v\f\r\x1c\x1d\x1e\u0085\u2028\u2029", character) {
		return ' '
	}
	return character
}
