package bleu

import (
	"fmt"
	"math"

	"github.com/espalier/espalier/internal/fault"
)

// Signature states the settings in sacreBLEU's form. The version is that of the sacreBLEU whose
// scores this package reproduces.
const Signature = "nrefs:1|case:mixed|eff:no|tok:13a|smooth:exp|version:2.6.0"

const maxOrder = 4

// Score is the BLEU of a corpus, and its parts.
type Score struct {
	BLEU              float64           `json:"bleu"`       // from 0 to 100
	Precisions        [maxOrder]float64 `json:"precisions"` // of 1-grams to 4-grams, in percent, smoothed
	BrevityPenalty    float64           `json:"brevity_penalty"`
	TranslationLength int               `json:"translation_length"` // in tokens
	ReferenceLength   int               `json:"reference_length"`
	Signature         string            `json:"signature"`
}

// String is the line that sacreBLEU prints.
func (s Score) String() string {
	ratio := 0.0
	if s.ReferenceLength > 0 {
		ratio = float64(s.TranslationLength) / float64(s.ReferenceLength)
	}
	return fmt.Sprintf("BLEU = %.2f %.1f/%.1f/%.1f/%.1f (BP = %.3f ratio = %.3f hyp_len = %d ref_len = %d)",
		s.BLEU, s.Precisions[0], s.Precisions[1], s.Precisions[2], s.Precisions[3],
		s.BrevityPenalty, ratio, s.TranslationLength, s.ReferenceLength)
}

// Corpus scores each translation against the reference of the same index. Both are plain text,
// not tokens. It is an error for the two to differ in number, or to be empty.
func Corpus(translations, references []string) (Score, error) {
	if len(translations) != len(references) {
		return Score{}, fault.Input("%d translations but %d references: BLEU needs one of each for every sentence",
			len(translations), len(references))
	}
	if len(references) == 0 {
		return Score{}, fault.Input("there are no sentences to score")
	}
	var sum counts
	for i, translation := range translations {
		sum.add(tokenize(translation), tokenize(references[i]))
	}
	return sum.score(), nil
}

// counts is indexed by the length of the n-grams, less one.
type counts struct {
	matched, total  [maxOrder]int
	referenceLength int
}

func (c *counts) add(translation, reference []string) {
	c.referenceLength += len(reference)
	available := ngrams(reference)
	for gram, count := range ngrams(translation) {
		c.total[gram.last] += count
		c.matched[gram.last] += min(count, available[gram])
	}
}

type ngram struct {
	tokens [maxOrder]string
	last   int
}

func ngrams(tokens []string) map[ngram]int {
	found := map[ngram]int{}
	for start := range tokens {
		var gram ngram
		for last, token := range tokens[start:min(start+maxOrder, len(tokens))] {
			gram.tokens[last], gram.last = token, last
			found[gram]++
		}
	}
	return found
}

func (c *counts) score() Score {
	score := Score{BrevityPenalty: 1, TranslationLength: c.total[0], ReferenceLength: c.referenceLength, Signature: Signature}
	if score.TranslationLength < score.ReferenceLength {
		score.BrevityPenalty = math.Exp(1 - float64(score.ReferenceLength)/float64(score.TranslationLength))
	}
	if c.matched[0] == 0 {
		return score
	}
	product, credit := 1.0, 1.0
	for order, total := range c.total {
		if total == 0 {
			return score
		}
		matched := float64(c.matched[order])
		if matched == 0 { // each order without a match is credited half as much as the one before
			credit /= 2
			matched = credit
		}
		score.Precisions[order] = 100 * matched / float64(total)
		product *= score.Precisions[order]
	}
	score.BLEU = score.BrevityPenalty * math.Sqrt(math.Sqrt(product))
	return score
}
