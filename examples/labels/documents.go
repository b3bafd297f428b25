package main

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"github.com/espalier/espalier/nn"
	"github.com/espalier/espalier/train/data"
)

const labelPrefix = "__label__"

// A document is one line of a file.
type document struct {
	line   int
	labels []string // sorted, and each once
	text   string   // its words, with one space between
}

// words returns at least one word, which for a document without text is empty.
func (d document) words() []string { return strings.Split(d.text, " ") }

// readDocuments reads fastText's format: a document a line, among whose words are its labels, each with
// labelPrefix in front. Accents are composed, here and in vectors, so that equal words match.
func readDocuments(path string) (documents []document, err error) {
	err = data.EachLine(path, func(number int, line string) error {
		if strings.Contains(line, "\r"+labelPrefix) {
			return errors.New("a lone CR seems to end a document, but only LF or CRLF ends a line: convert the file")
		}
		var words, labels []string
		for field := range strings.FieldsSeq(norm.NFC.String(line)) {
			switch label, isLabel := strings.CutPrefix(field, labelPrefix); {
			case !isLabel:
				words = append(words, field)
			case label == "":
				return fmt.Errorf("%s has no name: write it with no space, as in %[1]ssport", labelPrefix)
			default:
				labels = append(labels, strings.Clone(label))
			}
		}
		slices.Sort(labels)
		if len(words)+len(labels) > 0 {
			documents = append(documents, document{number, slices.Compact(labels), strings.Join(words, " ")})
		}
		return nil
	})
	if err == nil && len(documents) == 0 {
		err = fmt.Errorf("%s has no documents", path)
	}
	return documents, err
}

// labelsOf lists the labels that occur, in order.
func labelsOf(documents []document) []string {
	seen := map[string]bool{}
	for _, d := range documents {
		for _, label := range d.labels {
			seen[label] = true
		}
	}
	return slices.Sorted(maps.Keys(seen))
}

// A vocabulary numbers words from 0. The number after the last stands for all others.
type vocabulary map[string]int32

// add reports whether the word is new.
func (v vocabulary) add(word string) bool {
	_, known := v[word]
	if !known {
		v[strings.Clone(word)] = int32(len(v)) // a copy, which does not keep its whole line in memory
	}
	return !known
}

// vocabularyOf is for a model without pretrained vectors.
func vocabularyOf(documents []document) vocabulary {
	v := vocabulary{}
	for _, d := range documents {
		for _, word := range d.words() {
			v.add(strings.ToLower(bare(word)))
		}
	}
	return v
}

func bare(word string) string { return strings.TrimFunc(word, unicode.IsPunct) }

// find tries a word as it is, without the punctuation around it, and both in lower case.
func (v vocabulary) find(word string) int32 {
	for _, form := range []string{word, bare(word), strings.ToLower(word), strings.ToLower(bare(word))} {
		if number, ok := v[form]; ok {
			return number
		}
	}
	return int32(len(v))
}

// An encoding turns documents into a model's inputs.
type encoding struct {
	words  vocabulary
	labels []string // sorted
}

// examples leaves out the labels that the encoding lacks.
func (e encoding) examples(documents []document) []nn.Example {
	examples := make([]nn.Example, len(documents))
	for i, d := range documents {
		words := d.words()
		numbers, labels := make([]int32, len(words)), []int32{-1} // so that no input is empty
		for at, word := range words {
			numbers[at] = e.words.find(word)
		}
		for _, label := range d.labels {
			if number, ok := slices.BinarySearch(e.labels, label); ok {
				labels = append(labels, int32(number))
			}
		}
		examples[i].Tokens = map[string][]int32{"words": numbers, "labels": labels}
	}
	return examples
}

// unknownShare returns the share of the examples' words that the vocabulary lacks.
func (e encoding) unknownShare(examples []nn.Example) float64 {
	var unknown, all float64
	for _, example := range examples {
		for _, number := range example.Tokens["words"] {
			all++
			if int(number) == len(e.words) {
				unknown++
			}
		}
	}
	return unknown / all
}
