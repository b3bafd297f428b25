package bleu

import (
	"regexp"
	"strings"
)

// Subwords is a way in which a text has been cut into parts of words.
type Subwords string

// The ways, by their names in a signature.
const (
	Words         Subwords = ""
	BPE           Subwords = "bpe" // subword-nmt's "Gar@@ ten"
	SentencePiece Subwords = "spm" // "▁Gar ten"
)

const wordMark = "▁"

// continued matches a part that the next one goes on from. A lone @@, as in a patch, is none.
var continued = regexp.MustCompile(`(\S)@@(?: +|$)`)

// SubwordsOf tells how a text has been cut: into SentencePiece's pieces if most of its sentences begin with ▁, and else by BPE
// if any word ends in @@.
func SubwordsOf(sentences []string) Subwords {
	marked, others, cut := 0, 0, false
	for _, sentence := range sentences {
		if sentence = strings.TrimSpace(sentence); strings.HasPrefix(sentence, wordMark) {
			marked++
		} else if sentence != "" {
			others++
		}
		cut = cut || strings.Contains(sentence, "@@") && continued.MatchString(sentence)
	}
	switch {
	case marked > others:
		return SentencePiece
	case cut:
		return BPE
	}
	return Words
}

func (s Subwords) join(sentence string) string {
	sentence = strings.TrimSpace(sentence)
	if s == BPE {
		return continued.ReplaceAllString(sentence, "$1")
	}
	return strings.TrimSpace(strings.NewReplacer(" ", "", wordMark, " ").Replace(sentence))
}
