package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/espalier/espalier/internal/lines/linestest"
)

func saved(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "file.txt")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func TestVectorsAreReadHoweverTheyWereSaved(t *testing.T) {
	const glove = "the 0.5 -1e-1\n. . . 1 2\n\n199e\u0301\t3\t4 \nthe 9 9\n\u0085 5 6\n  7 8\n"
	forms := linestest.Variants(t, glove)
	forms["word2vec"] = []byte("6 2\n" + glove)
	for name, content := range forms {
		v, err := readVectors(saved(t, string(content)))
		require.NoError(t, err, name)
		assert.Equal(t, vocabulary{"the": 0, ". . .": 1, "199é": 2, "\u0085": 3, " ": 4}, v.words, name)
		assert.Equal(t, []float32{0.5, -0.1, 1, 2, 3, 4, 5, 6, 7, 8, 0, 0}, v.values, name)
	}
}

func TestBadVectorsAreRefusedWithTheirPlace(t *testing.T) {
	for content, want := range map[string]string{
		"a 1 2\nb 1\n":            `, line 2: "b" has 1 numbers, but the first line set the width at 2`,
		"a 1 2\nb 1 2 3\n":        `, line 2: "b" has 3 numbers`,
		"a 1 2\nb 0,5 2\n":        `, line 2: the vector of "b" has "0,5"`,
		"a 1 nan\n":               `, line 1: the vector of "a" has "nan"`,
		"a 1 1e39\n":              `, line 1: the vector of "a" has "1e39"`,
		"a,1,2\n":                 ", line 1: there is one field",
		"3 2\na 1 2\n":            " announces 3 words in its first line, but has 1",
		"1 2\na \x00\x00\x80\x3f": ", line 2: a NUL byte, as in a binary file",
		"\n":                      " has no word vectors",
	} {
		path := saved(t, content)
		_, err := readVectors(path)
		assert.ErrorContains(t, err, path+want)
	}
}

func TestDocumentsBecomeExamples(t *testing.T) {
	const text = "__label__b The  (cafe\u0301),\t__label__a __label__b\n\nU.S. dog\n__label__new\n"
	for name, content := range linestest.Variants(t, text) {
		documents, err := readDocuments(saved(t, string(content)))
		require.NoError(t, err, name)
		require.Equal(t, []document{{1, []string{"a", "b"}, "The (café),"}, {3, nil, "U.S. dog"}, {4, []string{"new"}, ""}}, documents, name)

		e := encoding{vocabulary{"café": 0, "the": 1, "u.s.": 2}, []string{"a", "b"}}
		examples := e.examples(documents)
		assert.Equal(t, map[string][]int32{"words": {1, 0}, "labels": {-1, 0, 1}}, examples[0].Tokens)
		assert.Equal(t, map[string][]int32{"words": {2, 3}, "labels": {-1}}, examples[1].Tokens)
		assert.Equal(t, map[string][]int32{"words": {3}, "labels": {-1}}, examples[2].Tokens)
		assert.InDelta(t, 0.4, e.unknownShare(examples), 1e-9)
	}
}
