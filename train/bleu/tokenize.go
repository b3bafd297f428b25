package bleu

import (
	"strings"
	"unicode"
)

// A Tokenizer is a way to cut sentences into the tokens that BLEU counts, by sacreBLEU's name for it.
type Tokenizer string

// The tokenizers.
const (
	Mteval13a     Tokenizer = "13a"  // words and ASCII punctuation, as WMT's script mteval-v13a
	Chinese       Tokenizer = "zh"   // each Chinese character, and words in other scripts
	Characters    Tokenizer = "char" // each character
	International Tokenizer = "intl" // words, and the punctuation and symbols of all scripts
	Whitespace    Tokenizer = "none" // what lies between white space
)

var tokenizers = map[Tokenizer]func(string) sequence{
	Mteval13a: tokenize13a, Chinese: tokenizeChinese, Characters: characters, International: tokenizeInternational,
	Whitespace: func(sentence string) sequence { return words([]rune(sentence)) },
}

// TokenizerFor returns the tokenizer that suits the script of most of the references: [Chinese] for Chinese,
// [Characters] for Japanese and for other scripts that put no spaces between words, and otherwise [Mteval13a].
func TokenizerFor(references ...[]string) Tokenizer {
	var han, unspaced, spacedWords int
	for _, reference := range references {
		for _, sentence := range reference {
			inWord := false
			for _, character := range sentence {
				wasInWord, later := inWord, character >= '\u0e00' // None of these scripts comes before Thai.
				inWord = false
				switch {
				case later && unicode.Is(unicode.Han, character):
					han++
				case later && unicode.In(character, unspacedScripts...):
					unspaced++
				case unicode.IsLetter(character) || unicode.IsMark(character):
					inWord = true
					if !wasInWord {
						spacedWords++
					}
				}
			}
		}
	}
	switch {
	case han+unspaced <= spacedWords:
		return Mteval13a
	case han > 10*unspaced: // Chinese may quote a few kana, but Japanese is full of them.
		return Chinese
	}
	return Characters
}

var unspacedScripts = []*unicode.RangeTable{
	unicode.Hiragana, unicode.Katakana, unicode.Thai, unicode.Lao, unicode.Khmer, unicode.Myanmar, unicode.Tibetan,
}

// markup is replaced in this order, so &amp;lt; becomes <.
var markup = [][2]string{{"<skipped>", ""}, {"-\n", ""}, {"\n", " "}, {"&quot;", `"`}, {"&amp;", "&"}, {"&lt;", "<"}, {"&gt;", ">"}}

func tokenize13a(sentence string) sequence {
	sentence = strings.TrimRightFunc(sentence, isSpace)
	for _, rule := range markup {
		sentence = strings.ReplaceAll(sentence, rule[0], rule[1])
	}
	return splitASCII([]rune(" " + sentence + " "))
}

func tokenizeChinese(sentence string) sequence {
	return splitASCII(isolate([]rune(strings.TrimFunc(sentence, isSpace)), func(c rune) bool { return unicode.Is(chinese, c) }))
}

// chinese is what sacreBLEU's zh takes for Chinese characters. It means to include the ideographs from U+20000
// on, but its bounds for them select the punctuation and symbols from U+2001 instead. Published scores rest on that.
var chinese = &unicode.RangeTable{R16: []unicode.Range16{
	{Lo: 0x2001, Hi: 0x2a6d, Stride: 1}, {Lo: 0x2e80, Hi: 0x2fdf, Stride: 1}, {Lo: 0x2ff0, Hi: 0x303f, Stride: 1},
	{Lo: 0x3100, Hi: 0x312f, Stride: 1}, {Lo: 0x31a0, Hi: 0x31ef, Stride: 1}, {Lo: 0x3200, Hi: 0x4db5, Stride: 1},
	{Lo: 0x4e00, Hi: 0x9fbb, Stride: 1}, {Lo: 0xf900, Hi: 0xfa2d, Stride: 1}, {Lo: 0xfa30, Hi: 0xfa6a, Stride: 1},
	{Lo: 0xfa70, Hi: 0xfad9, Stride: 1}, {Lo: 0xfe10, Hi: 0xfe1f, Stride: 1}, {Lo: 0xfe30, Hi: 0xfe4f, Stride: 1},
	{Lo: 0xff00, Hi: 0xffef, Stride: 1},
}}

func splitASCII(text []rune) sequence {
	isDigit := func(c rune) bool { return c >= '0' && c <= '9' }
	text = isolate(text, func(c rune) bool {
		return c <= '~' && !unicode.IsLetter(c) && strings.ContainsRune("!\"#$%&()*+/:;<=>?@[\\]^_`{|}~", c)
	})
	text = isolateOutsideNumbers(text, func(c rune) bool { return c == '.' || c == ',' }, isDigit)
	return words(isolateInPairs(text, 1, func(first, second rune) bool { return second == '-' && isDigit(first) }))
}

func tokenizeInternational(sentence string) sequence {
	text := isolateOutsideNumbers([]rune(strings.TrimRightFunc(sentence, isSpace)), unicode.IsPunct, unicode.IsNumber)
	return words(isolate(text, unicode.IsSymbol))
}

// isolate puts spaces around each chosen character.
func isolate(text []rune, chosen func(rune) bool) []rune {
	spaced := make([]rune, 0, len(text)+len(text)/4)
	for _, character := range text {
		if chosen(character) {
			spaced = append(spaced, ' ', character, ' ')
		} else {
			spaced = append(spaced, character)
		}
	}
	return spaced
}

// isolateOutsideNumbers isolates a mark that has something other than a digit before it or after it.
func isolateOutsideNumbers(text []rune, isMark, isDigit func(rune) bool) []rune {
	text = isolateInPairs(text, 1, func(first, second rune) bool { return isMark(second) && !isDigit(first) })
	return isolateInPairs(text, 0, func(first, second rune) bool { return isMark(first) && !isDigit(second) })
}

// isolateInPairs puts spaces around member 0 or 1 of each chosen pair. As in a regular expression's
// substitution, pairs do not overlap, which decides how a run of marks is cut.
func isolateInPairs(text []rune, member int, chosen func(first, second rune) bool) []rune {
	spaced := make([]rune, 0, len(text)+len(text)/4)
	for i := 0; i < len(text); i++ {
		switch {
		case i+1 == len(text) || !chosen(text[i], text[i+1]):
			spaced = append(spaced, text[i])
			continue
		case member == 0:
			spaced = append(spaced, ' ', text[i], ' ', text[i+1])
		default:
			spaced = append(spaced, text[i], ' ', text[i+1], ' ')
		}
		i++
	}
	return spaced
}

// isSpace is Python's test, which also takes in the four ASCII separators.
func isSpace(character rune) bool {
	return unicode.IsSpace(character) || character >= 0x1c && character <= 0x1f
}
