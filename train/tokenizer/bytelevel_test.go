package tokenizer

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/espalier/espalier/internal/fault"
)

const byteLevelFixture = "testdata/bytelevel1.json"

func TestRunsAreThoseOfGPT2sPattern(t *testing.T) {
	for _, want := range []string{
		"It|'s| Bob|'|S| '|s|!'|re", "a|  | b|\n|\n|c|\t| d| |\t|e|  ", " 12|a|½3| ...|x", "e|\u0301|梨|\u00a0|b|\x1c", " ", "'",
		"a\U00013f5b|1\U00010d40|'s", // from Unicode 16
	} {
		assert.Equal(t, strings.Split(want, "|"), slices.Collect(byteRuns(strings.ReplaceAll(want, "|", ""))))
	}
}

func TestByteLevelKeepsTextExactly(t *testing.T) {
	texts := slices.Concat(sample, oddText, randomLines(1, 300, "ab' s12.梨🍐\u0301\u00ad \t\r\n\x00"), []string{"a" + endOfText + " b"})
	learned, err := LearnByteLevel(slices.Values(texts), 320)
	require.NoError(t, err)
	assert.Equal(t, 320, learned.Size())
	assert.Equal(t, []int32{'a', 319, 'b'}, learned.Encode("a"+endOfText+"b"))
	parsed, err := Parse(learned.JSON())
	require.NoError(t, err)
	assert.Equal(t, learned.JSON(), parsed.JSON())
	for _, text := range texts {
		ids := learned.Encode(text)
		require.Equal(t, ids, parsed.Encode(text))
		require.Equal(t, text, parsed.Decode(ids))
	}
}

func TestAStreamGivesWholeCharacters(t *testing.T) {
	bytewise, err := Load(byteLevelFixture)
	require.NoError(t, err)
	for _, vocabulary := range []*Tokenizer{bytewise, learnBoth(t, sample, MinSize)["bpe"]} {
		const text = " a梨🍐é"
		stream, ids, got := vocabulary.NewStream(), vocabulary.Encode(text), ""
		require.Len(t, ids, len(text))
		for _, id := range ids {
			part := stream.Add(id)
			assert.LessOrEqual(t, utf8.RuneCountInString(part), 1)
			got += part
		}
		assert.Equal(t, text, got+stream.Flush())
		assert.Equal(t, "\uFFFDa\uFFFD", stream.Add(ids[2])+stream.Add(ids[1])+stream.Add(ids[2])+stream.Flush())
	}
}

func TestTheOlderFilesGiveTheSameTokenizer(t *testing.T) {
	want, err := Load(byteLevelFixture)
	require.NoError(t, err)
	assert.Equal(t, []int32{'a', 259, '\n', 262}, want.Encode("a pear\n"+endOfText))
	vocab, err := json.Marshal(want.ids)
	require.NoError(t, err)
	merges := "#version: 0.2\r\n"
	for _, merge := range want.merges {
		merges += want.pieces[merge.left] + " " + want.pieces[merge.right] + "\r\n"
	}
	vocabPath, mergesPath := filepath.Join(t.TempDir(), "vocab.json"), filepath.Join(t.TempDir(), "merges.txt")
	require.NoError(t, os.WriteFile(vocabPath, vocab, 0o600))
	require.NoError(t, os.WriteFile(mergesPath, []byte(merges), 0o600))
	got, err := LoadGPT2(vocabPath, mergesPath, nil)
	require.NoError(t, err)
	assert.Equal(t, string(want.JSON()), string(got.JSON()))

	got, err = LoadGPT2(vocabPath, mergesPath, map[string]int32{"<a": 263, "<ab": 264})
	require.NoError(t, err)
	assert.Equal(t, []int32{263, 264, 'b'}, got.Encode("<a<abb"))
	_, err = LoadGPT2(vocabPath, mergesPath, map[string]int32{"<a": 300})
	assert.ErrorContains(t, err, `the added token "<a" has the id 300`)
}

func TestOtherByteLevelSettingsAreRefusedByName(t *testing.T) {
	text, err := os.ReadFile(byteLevelFixture)
	require.NoError(t, err)
	for _, c := range [][3]string{
		{`"normalizer": null`, `"normalizer": {"type": "NFC"}`, "normalizer"},
		{`"add_prefix_space": false`, `"add_prefix_space": true`, "add_prefix_space"},
		{`"use_regex": true`, `"use_regex": false`, "use_regex"},
		{`"lstrip":false`, `"lstrip":true`, "lstrip"},
		{`"BPE"`, `"WordPiece"`, `model.type "WordPiece"`},
		{`"Z":`, `"ZZ":`, "lacks the byte 0x5A"},
		{"\n[\"", "\n[\"?", "merge 1 is"},
		{endOfText, "<|stop|>", "to end a text with"},
	} {
		_, err := Parse([]byte(strings.ReplaceAll(string(text), c[0], c[1])))
		assert.ErrorContains(t, err, c[2])
		assert.True(t, fault.IsInput(err))
	}
}
