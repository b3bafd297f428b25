package main

import (
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"strconv"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/espalier/espalier/train/data"
)

// vectors is pretrained embeddings.
type vectors struct {
	words    vocabulary
	width    int
	values   []float32 // a row for each word, and then one of zeros for all others
	checksum uint32
}

// readVectors reads GloVe's text format, in which each line has a word and its numbers, or word2vec's and
// fastText's, which first gives the count of words and their width. A repeated word keeps its first vector.
func readVectors(path string) (vectors, error) {
	v := vectors{words: vocabulary{}}
	announced, found := -1, 0
	err := data.EachLine(path, func(_ int, line string) error {
		// Other kinds of space occur in words.
		fields := strings.FieldsFunc(line, func(r rune) bool { return r == ' ' || r == '\t' })
		if len(fields) == 0 {
			return nil
		}
		if v.width == 0 {
			if announced, v.width = header(fields); announced >= 0 {
				return nil
			}
			if v.width == 0 {
				return errors.New("there is one field, but a word and its numbers were expected, with spaces between")
			}
		}
		found++
		if len(fields) == v.width && line[0] == ' ' { // the vector of a space
			fields = append([]string{" "}, fields...)
		}
		return v.add(fields)
	})
	switch {
	case err != nil:
		return v, err
	case announced >= 0 && announced != found:
		return v, fmt.Errorf("%s announces %d words in its first line, but has %d: is it cut short?", path, announced, found)
	case found == 0:
		return v, fmt.Errorf("%s has no word vectors", path)
	}
	v.values = append(v.values, make([]float32, v.width)...)
	return v, nil
}

// header reads a file's first line. The count is −1 if the line is a word's.
func header(fields []string) (count, width int) {
	if len(fields) == 2 {
		count, countErr := strconv.Atoi(fields[0])
		width, widthErr := strconv.Atoi(fields[1])
		if countErr == nil && widthErr == nil && count >= 0 && width > 0 {
			return count, width
		}
	}
	return -1, len(fields) - 1
}

// add takes the fields of one line. Its word may have spaces, as a few of GloVe's do.
func (v *vectors) add(fields []string) error {
	first := len(fields) - v.width
	if first < 1 || first > 1 && isNumber(fields[first-1]) {
		return fmt.Errorf("%.40q has %d numbers, but the first line set the width at %d", fields[0], len(fields)-1, v.width)
	}
	word, row := strings.Join(fields[:first], " "), make([]float32, v.width)
	for i, field := range fields[first:] {
		value, err := strconv.ParseFloat(field, 32)
		if err != nil || math.IsNaN(value) || math.IsInf(value, 0) {
			return fmt.Errorf("the vector of %.40q has %.40q, which is no finite number such as -0.25", word, field)
		}
		row[i] = float32(value)
	}
	if v.words.add(norm.NFC.String(word)) {
		v.values = append(v.values, row...)
		v.checksum = crc32.Update(v.checksum, crc32.IEEETable, []byte(strings.Join(fields, " ")))
	}
	return nil
}

func isNumber(field string) bool {
	_, err := strconv.ParseFloat(field, 32)
	return err == nil
}
