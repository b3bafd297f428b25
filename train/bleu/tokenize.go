package bleu

import (
	"regexp"
	"strings"
	"unicode"
)

// The 13a rules. Their order matters, and so does the way in which a match uses up its neighbour:
// the standard scores rest on both.
var (
	markup = [][2]string{
		{"<skipped>", ""}, {"-\n", ""}, {"\n", " "}, {"&quot;", `"`}, {"&amp;", "&"}, {"&lt;", "<"}, {"&gt;", ">"},
	}
	splits = []struct {
		pattern     *regexp.Regexp
		replacement string
	}{
		{regexp.MustCompile("[ !\"#$%&()*+/:;<=>?@[\\\\\\]^_`{|}~]"), " $0 "},
		{regexp.MustCompile(`(\D)([.,])`), "$1 $2 "},
		{regexp.MustCompile(`([.,])(\D)`), " $1 $2"},
		{regexp.MustCompile(`(\d)-`), "$1 - "},
	}
)

func tokenize(sentence string) []string {
	sentence = strings.TrimRightFunc(sentence, isSpace)
	for _, rule := range markup {
		sentence = strings.ReplaceAll(sentence, rule[0], rule[1])
	}
	sentence = " " + sentence + " "
	for _, rule := range splits {
		sentence = rule.pattern.ReplaceAllString(sentence, rule.replacement)
	}
	return strings.FieldsFunc(sentence, isSpace)
}

// isSpace is Python's test, which also takes in the four ASCII separators.
func isSpace(character rune) bool {
	return unicode.IsSpace(character) || character >= 0x1c && character <= 0x1f
}
