package data

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/internal/lines"
)

// recordCases want either the sentences, joined by bars, or an error that starts at "line".
var recordCases = []struct{ text, source, target, want string }{
	{"a\tb\n\nc\td\t\t\n\t\ne\t\n", "", "", "a|b|c|d"},
	{"id\tTarget\tSource\n1\tb\ta\n", "", "", "a|b"},
	{"de\ten\nb\ta\n", "en", "de", "a|b"},
	{"a\tb\tcredit\n", "2", "1", "b|a"},
	{"src\ttgt\na\tb\n", "2", "1", "b|a"},
	{"src\ttgt\na\tb\nsrc\ttgt\nc\td\n", "", "", "a|b|c|d"},
	{"\"src\"\t\"tgt\"\n\"a\"\t\"\"\"b\"\"\"\n", "", "", `a|"b"`},
	{"{a}\t[b]\n", "", "", "{a}|[b]"},
	{"\"open\tb\n\"c\"\t\"d\" or \"e\"\n", "", "", `"open|b|"c"|"d" or "e"`},
	{"\"say \"\"a\"\"\"\tb\n", "", "", `say "a"|b`},
	{`{"source": "a\nb", "target": "\u00c4", "id": 1}` + "\n\n" + `{"source": "c", "target": null}`, "", "", "a b|Ä"},
	{"{\"src\":\t\"a\", \"trg\": \"b\"}", "", "", "a|b"},
	{`{"id": "7", "translation": {"de": "b", "en": "a"}}`, "en", "de", "a|b"},
	{`{"text": "a", "translation": "b"}`, "text", "translation", "a|b"},

	{"Title\t\nsource\ttarget\na\tb\n", "", "", "line 2: a header below the first row"},
	{"a,b\n", "", "", "line 1: no tab"},
	{"a\tb\nc\n", "", "", "line 2: 1 tab-separated column, but the first row has 2"},
	{"a\tb\nc\td\te\n", "", "", "line 2: 3 tab-separated columns"},
	{"a\tb\tc\n", "", "", "line 1: 3 tab-separated columns; name the source and target"},
	{"en\tfr\n", "en", "de", `line 1: the columns "en" and "de" are not both among`},
	{"a\tb\n", "0", "1", "line 1: the columns"},
	{`{"translation": {"de": "b", "en": "a"}}`, "", "", `line 1: the keys ["de" "en"] do not say which side`},
	{`{"en": "a", "de": "b"}` + "\n" + `{"en": "a"}`, "en", "de", `line 2: no key "de"`},
	{`{"source": "a", "target": 1}`, "", "", `line 1: the value of "target" is not a string`},
	{`{"source": "a", "tar`, "", "", "line 1: not JSON Lines"},
	{`[{"source": "a", "target": "b"}]`, "", "", "line 1: not JSON Lines"},
}

func TestOneFileOfPairs(t *testing.T) {
	for _, test := range recordCases {
		corpus, err := tryLoad(t, Options{SourceField: test.source, TargetField: test.target}, test.text)
		if strings.HasPrefix(test.want, "line ") {
			assert.ErrorContains(t, err, test.want)
			assert.True(t, fault.IsInput(err), test.want)
			continue
		}
		require.NoError(t, err, test.text)
		assert.Equal(t, test.want, strings.Join(sentences(corpus), "|"))
	}
}

func TestFormatsHaveOneFingerprint(t *testing.T) {
	want := mustLoad(t, Options{}, "a\nc\n", "b\nd\n").Fingerprint()
	for _, text := range []string{"source\ttarget\na\tb\nc\td\n", `{"src":"a","tgt":"b"}` + "\n" + `{"tgt":"d","src":"c"}`} {
		assert.Equal(t, want, mustLoad(t, Options{}, text).Fingerprint())
	}
}

// FuzzRecords holds that pairs come in line order, and that only an input error stops them.
func FuzzRecords(f *testing.F) {
	for _, test := range recordCases {
		f.Add(test.text, test.source, test.target)
	}
	f.Fuzz(func(t *testing.T, text, source, target string) {
		reader, last := lines.NewReader(strings.NewReader(text), "fuzz"), 0
		err := readRecords(reader, Options{SourceField: source, TargetField: target}, func(pair textPair) bool {
			require.Greater(t, pair.line, last)
			last = pair.line
			return true
		})
		require.True(t, err == nil || fault.IsInput(err), "%v", err)
		require.NoError(t, reader.Close())
	})
}
