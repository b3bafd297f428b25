package tokenizer

import (
	"slices"
	"unicode"
)

// Hugging Face's tokenizers goes by Unicode 16, and Go by Unicode 15. These are the ranges of letters and
// of numbers that lie between the two.
var (
	newLetters = [][2]rune{
		{0x1C89, 0x1C8A}, {0xA7CB, 0xA7CD}, {0xA7DA, 0xA7DC}, {0x105C0, 0x105F3}, {0x10D4A, 0x10D65}, {0x10D6F, 0x10D85},
		{0x10EC2, 0x10EC4}, {0x11380, 0x11389}, {0x1138B, 0x1138B}, {0x1138E, 0x1138E}, {0x11390, 0x113B5}, {0x113B7, 0x113B7},
		{0x113D1, 0x113D1}, {0x113D3, 0x113D3}, {0x11BC0, 0x11BE0}, {0x13460, 0x143FA}, {0x16100, 0x1611D}, {0x16D40, 0x16D6C},
		{0x18CFF, 0x18CFF}, {0x1E5D0, 0x1E5ED}, {0x1E5F0, 0x1E5F0}, {0x2EBF0, 0x2EE5D},
	}
	newNumbers = [][2]rune{
		{0x10D40, 0x10D49}, {0x116D0, 0x116E3}, {0x11BF0, 0x11BF9}, {0x16130, 0x16139}, {0x16D70, 0x16D79}, {0x1CCF0, 0x1CCF9},
		{0x1E5F1, 0x1E5FA},
	}
)

// patternClass sorts a character that is not white space as GPT-2's pattern does, in which a mark is a sign.
func patternClass(character rune) class {
	among := func(ranges [][2]rune) bool {
		return character >= ranges[0][0] && slices.ContainsFunc(ranges, func(r [2]rune) bool { return character >= r[0] && character <= r[1] })
	}
	switch {
	case unicode.IsLetter(character) || among(newLetters):
		return letter
	case unicode.IsNumber(character) || among(newNumbers):
		return digit
	}
	return sign
}
