package tokenizer

import (
	"os"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/espalier/espalier/internal/fault"
)

const fixture = "testdata/format1.json"

func readFixture(t testing.TB) string {
	text, err := os.ReadFile(fixture)
	require.NoError(t, err)
	return string(text)
}

func TestFormat1StillLoads(t *testing.T) {
	loaded, err := Load(fixture)
	require.NoError(t, err)
	assert.Equal(t, []int32{322, 312, 318, 319, 267, 260, 199, 173}, loaded.Encode("The pears é"))
}

// A resumed run learns its tokenizer again if the cache is gone, and must get the same one.
func TestLearningNeverChanges(t *testing.T) {
	assert.Equal(t, readFixture(t), string(learnBoth(t, sample, 340)["bpe"].JSON()))
}

func TestSavedTokenizersAreTheSame(t *testing.T) {
	for kind, learned := range learnBoth(t, append(oddText, oddText...), 1000) {
		loaded, err := Parse(learned.JSON())
		require.NoError(t, err)
		assert.Equal(t, learned.JSON(), loaded.JSON(), kind)
		for _, text := range oddText {
			assert.Equal(t, learned.Encode(text), loaded.Encode(text), kind)
		}
	}
}

func TestOtherFilesAreRefusedByName(t *testing.T) {
	text := readFixture(t)
	for _, change := range []struct{ old, new, want string }{
		{text, "[]", `no "model"`},
		{`"padding": null`, `"padding": nil`, "not JSON at line 4"},
		{`"espalier_format": 1`, `"espalier_format": 2`, "format 2"},
		{`"BPE"`, `"Unigram"`, `model.type "Unigram"`},
		{`"dropout": null`, `"dropout": 0.1`, "model.dropout 0.1"},
		{`"byte_fallback": true,`, "", "model.byte_fallback null"},
		{`"Split"`, `"ByteLevel"`, `pre_tokenizer "ByteLevel"`},
		{`"NFC"`, `"NFKC"`, "normalizer"},
		{`"added_tokens": []`, `"added_tokens": [{"content": "<s>"}]`, "added_tokens"},
		{`"padding": null`, `"novelty": 1`, "novelty 1"},
		{`"<s>": 2`, `"<s>": 0`, "give <s> the id 2"},
		{": 300,", ": 301,", "the id 301"},
		{": 300,", ": 99999,", "the id 99999"},
		{`"merges": [`, `"merges": [["e", "<s>"],`, "model.merges"},
	} {
		_, err := Parse([]byte(strings.Replace(text, change.old, change.new, 1)))
		assert.ErrorContains(t, err, change.want)
		assert.True(t, fault.IsInput(err), change.want)
	}
	_, err := Load("doc.go")
	assert.ErrorContains(t, err, "doc.go: unusable tokenizer: not JSON")
}

// FuzzParse holds that whatever loads can be saved again, and gives only ordinary ids.
func FuzzParse(f *testing.F) {
	for _, learned := range learnBoth(f, sample, 300) {
		for _, text := range oddText {
			f.Add(learned.JSON(), text)
		}
	}
	f.Fuzz(func(t *testing.T, file []byte, text string) {
		loaded, err := Parse(file)
		if err != nil {
			require.True(t, fault.IsInput(err))
			return
		}
		again, err := Parse(loaded.JSON())
		require.NoError(t, err)
		ids := loaded.Encode(text)
		require.Equal(t, ids, again.Encode(text))
		for _, id := range ids {
			require.True(t, id >= firstByte && int(id) < loaded.Size())
		}
		require.True(t, utf8.ValidString(loaded.Decode(ids)))
	})
}
