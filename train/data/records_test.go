package data

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/internal/lines"
	"github.com/espalier/espalier/internal/lines/linestest"
)

func save(t testing.TB, name, content string) string {
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// pairsOf joins a file's sentences with bars.
func pairsOf(t testing.TB, path string, options Options) (string, error) {
	options.CacheDir, options.Whitespace = t.TempDir(), true
	corpus, err := LoadFile(path, options)
	if err != nil {
		return "", err
	}
	return strings.Join(sentences(corpus), "|"), corpus.Close()
}

// documentsOf ends each of a file's documents with a bar.
func documentsOf(t testing.TB, path string, options TextOptions) (string, error) {
	options.CacheDir = t.TempDir()
	text, err := LoadText(path, options)
	if err != nil {
		return "", err
	}
	return strings.ReplaceAll(text.Tokenizer().Decode(text.all()), "<|endoftext|>", "|"), text.Close()
}

// assertRead takes a want that starts with ! for part of an error.
func assertRead(t *testing.T, content, want, got string, err error) {
	t.Helper()
	if complaint, refused := strings.CutPrefix(want, "!"); refused {
		assert.ErrorContains(t, err, complaint, "%q gave %q", content, got)
		assert.True(t, fault.IsInput(err), content)
	} else if assert.NoError(t, err, content) {
		assert.Equal(t, want, got, content)
	}
}

var pairCases = []struct {
	format                     Format
	text, source, target, want string
}{
	{TSV, "a\tb\n\nc\td\t\t\n\t\ne\t\n", "", "", "a|b|c|d"},
	{TSV, "id\tTarget\tSource\n1\tb\ta\n", "", "", "a|b"},
	{TSV, "de\ten\nb\ta\n", "en", "de", "a|b"},
	{TSV, "en\tde\na\tb\n", "", "", `!line 1: ["en" "de"] may be headings or a pair`},
	{TSV, "English\tFrançais\na\tb\n", "", "", "!may be headings or a pair"},
	{TSV, "dog\tHund\n", "1", "2", "dog|Hund"},
	{TSV, "12\t21\n", "", "", "12|21"},
	{TSV, "a\tb\tcredit\n", "2", "1", "b|a"},
	{TSV, "src\ttgt\na\tb\n", "2", "1", "b|a"},
	{TSV, "src\ttgt\na\tb\nsrc\ttgt\nc\td\n", "", "", "a|b|c|d"},
	{TSV, "{a}\t[b]\n", "", "", "{a}|[b]"},
	{TSV, "Title\t\nsource\ttarget\na\tb\n", "", "", "!line 2: a header below the first row"},
	{TSV, "a,b\n", "", "", "!line 1: no tab"},
	{TSV, "a\tb\nc\n", "", "", "!line 2: 1 column, but the first row has 2"},
	{TSV, "a\tb\nc\td\te\n", "", "", "!line 2: 3 columns"},
	{TSV, "a\tb\tc\n", "", "", `!line 1: 3 columns, ["a" "b" "c"]; name the source and target`},
	{TSV, "en\tfr\n", "en", "de", `!line 1: no heading "de" among ["en" "fr"]`},
	{TSV, "a\tb\n", "0", "1", "!line 1: no column 0"},

	// Quotation marks that are text, that are quoting, and that could be either.
	{TSV, "\"open\tb\n\"c\"\t\"d\" or \"e\"\n", "", "", `"open|b|"c"|"d" or "e"`},
	{TSV, "\"Yes.\"\t\"Ja.\"\n\"No,\" I said.\tb\n", "", "", `"Yes."|"Ja."|"No," I said.|b`},
	{TSV, "\"a\tb\"\nc\td\n", "", "", `"a|b"|c|d`},
	{TSV, "5\" long\tb\n\"say \"\"a\"\"\"\tb\n", "", "", `5" long|b|say "a"|b`},
	{TSV, "\"src\"\t\"tgt\"\n\"a\"\t\"\"\"b\"\"\"\n", "", "", `a|"b"`},
	{TSV, "a\tb\n\"say \"\"c\"\"\"\t\"d, e\"\nf\tg\n", "", "", `a|b|say "c"|d, e|f|g`},
	{TSV, "a\t\"b\nc\"\nd\te\n", "", "", "a|b c|d|e"},
	{TSV, "a\tb\n\"c\td\ne\"\tf\n", "", "", "!line 2: a quotation mark opens here and closes in another column or line"},
	{PlainTSV, "a\tb\n\"c\td\ne\"\tf\n", "", "", `a|b|"c|d|e"|f`},
	{QuotedTSV, "a\tb\n\"c\td\ne\"\tf\n", "", "", "a|b|c d e|f"},
	{TSV, "a\tb\nc\t\"d\"\ne\tf\n", "", "", "!line 2: a whole cell is in quotation marks"},
	{TSV, "\"a\"\t\"b\"\n\"c\"\t\"d\"\n\"e\"\t\"f", "", "", "!line 3: extraneous or missing"},

	{CSV, "source;target\nA dog, running.;\"b; c\"\n", "", "", "A dog, running.|b; c"},
	{CSV, "sep=;\nsource;target\na;b\n", "", "", "a|b"},
	{CSV, "source\ttarget\na, b\tc\n", "", "", "a, b|c"},
	{CSV, "source, target\na, \"b, c\"\n", "", "", "a|b, c"},
	{CSV, ",en,de\r\n0,a,\"b\r\n\"\"c\"\"\"\r\n,,\r\n", "en", "de", `a|b "c"`},
	{CSV, "\"a, b\";\"c, d\"\n", "", "", "a, b|c, d"},
	{CSV, "a, b;c\nd;e\n", "", "", "a, b|c|d|e"},
	{CSV, "a, b;c\n", "", "", "!line 1: more than one of comma, semicolon and tab"},
	{CSV, "en,de\na,b\n", "", "", `!line 1: ["en" "de"] may be headings or a pair`},
	{CSV, "source,target\na, b,c\n", "", "", "!line 2: 3 columns"},
	{CSV, "source,target\n\"a,b\nc,d\n", "", "", "!line 2: extraneous or missing"},
	{CSV, "source,target\na,b\ncaf\xe9,d\n", "", "", "!line 3: not UTF-8"},
	{CSV, "Title\nsource,target\na,b\n", "", "", "!line 1: no comma or semicolon"},

	{JSONLines, `{"source": "a\nb", "target": "\u00c4", "id": 1}` + "\n\n" + `{"source": "c", "target": null}`, "", "", "a b|Ä"},
	{JSONLines, "{\"src\":\t\"a\", \"trg\": \"b\"}", "", "", "a|b"},
	{JSONLines, `{"id": "7", "translation": {"de": "b", "en": "a"}}`, "en", "de", "a|b"},
	{JSONLines, `{"text": "a", "translation": "b"}`, "text", "translation", "a|b"},
	{JSONLines, `{"translation": {"de": "b", "en": "a"}}`, "", "", `!line 1: no key "source" among ["de" "en"]; name the field`},
	{JSONLines, `{"en": "a", "de": "b"}` + "\n\n" + `{"en": "a"}`, "en", "de", `!line 3: no key "de"`},
	{JSONLines, `{"source": "a", "target": 1}`, "", "", `!line 1: the value of "target" is not a string`},
	{JSONLines, `{"source": "a", "tar`, "", "", "!line 1: not valid JSON: the text ends too soon"},
	{JSONLines, `{"source": "a"` + "\n" + `{"source": "a"}`, "", "", "!line 1: not valid JSON"},
	{JSONLines, `{"src": "a", "tgt": "b"}` + "\n]", "", "", "!line 2: not valid JSON"},
	{JSON, `[{"source": "a", "target": "b"},` + "\n" + `["c", "d"]]`, "", "", "a|b|c|d"},
	{JSON, `{"src": "a", "tgt": "b"}` + "\n" + `{"src": "c", "tgt": "d"}`, "", "", "a|b|c|d"},
	{JSON, "[\n" + `{"src": "a", "tgt": "b"},` + "\n" + `{"src": "c"}]`, "", "", `!line 3: element 2: no key "target"`},
	{JSON, `[{"src": "a", "tgt": "b"}`, "", "", "!line 1: not valid JSON: the text ends too soon"},
	{JSON, `[{"src": "a", "tgt": "b"}] {"src": "c", "tgt": "d"}`, "", "", "!more JSON follows the array"},
	{JSON, `["a", "b"]`, "", "", "!element 1: the record is not a JSON object"},
	{JSON, "[]", "", "", "!no usable sentence pairs"},
	{JSON, " \n", "", "", "!is empty"},
	{"xml", "a\tb\n", "", "", `!no format "xml"`},
}

func TestOneFileOfPairs(t *testing.T) {
	for _, test := range pairCases {
		got, err := pairsOf(t, save(t, "pairs", test.text), Options{Format: test.format, SourceField: test.source, TargetField: test.target})
		assertRead(t, test.text, test.want, got, err)
	}
}

func TestQuotingIsNotLearned(t *testing.T) {
	commas, err := os.ReadFile("testdata/pairs.csv")
	require.NoError(t, err)
	semicolons := strings.NewReplacer("e,t", "e;t", `","`, `";"`, ".,", ".;").Replace(string(commas))
	const pairs = "A dog, running.|Ein Hund, der rennt.|Two men cook.|Zwei Männer kochen."
	for path, want := range map[string]string{
		"testdata/pairs.csv": pairs, save(t, "pairs.csv", semicolons): pairs, "testdata/quoted.tsv": "A dog.|Ein Hund.|A cat.|Eine Katze.",
	} {
		got, err := pairsOf(t, path, Options{})
		assertRead(t, path, want, got, err)
	}
	for name, saved := range linestest.Variants(t, semicolons) {
		got, err := pairsOf(t, save(t, "PAIRS.CSV.GZ", string(saved)), Options{})
		assertRead(t, name, pairs, got, err)
	}
}

func TestTheNameTellsTheFormatOfRunningText(t *testing.T) {
	const record = `{"text": "a"}` + "\n"
	long := strings.Repeat("pear ", lines.MaxBytes/5+1)
	for _, test := range []struct{ name, text, field, want string }{
		{"a.txt", record, "", record + "|"},
		{"a.md", record, "", record + "|"},
		{"a.txt", record, "text", "!is read as plain text, which has no field"},
		{"a.jsonl", "\n" + `{"text":"a\nb"}` + "\n\n" + `{"text":null}` + "\n" + `{"id":1,"text":"c"}`, "", "a\nb|c|"},
		{"a.ndjson.zst", `{"content": "a"}`, "", `!line 1: no key "text" among ["content"]`},
		{"a.jsonl", "Prose.\n", "", "!line 1: not valid JSON"},
		{"a.json", "[\n {\n  \"body\": \"a\"\n }\n]", "body", "a|"},
		{"a.json", `["a", " b"]`, "", "a| b|"},
		{"a.csv", "id;text\n1;\"a\n\nb\"\n2; c, d\n", "", "a\n\nb| c, d|"},
		{"a.csv", "text\na, b\ntext\n", "", "a, b|text|"},
		{"a.csv", "a,b\nc,d\n", "2", "b|d|"},
		{"a.tsv", "id\tbody\n1\ta\n", "", `!line 1: no heading "text" among ["id" "body"]`},
	} {
		got, err := documentsOf(t, save(t, test.name, test.text), TextOptions{Field: test.field})
		assertRead(t, test.text, test.want, got, err)
	}
	for path, want := range map[string]string{
		"testdata/first-lacks-text.jsonl": `!line 1: no key "text"`, "testdata/prose-starts-with-brace.txt": "{\"hi\" she said.\nMore.\n|",
	} {
		got, err := documentsOf(t, path, TextOptions{})
		assertRead(t, path, want, got, err)
	}
	got, err := readAll(t, save(t, "a.json", `["`+long+`"]`), field{})
	require.NoError(t, err)
	assert.True(t, got[0][0] == long, "an array on one line may be longer than a line of a table")
}

func pipe(t *testing.T, content string) string {
	reader, writer, err := os.Pipe()
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, reader.Close()) })
	_, err = writer.WriteString(content)
	require.NoError(t, err)
	require.NoError(t, writer.Close())
	return fmt.Sprintf("/dev/fd/%d", reader.Fd())
}

func TestAPipeIsJSONIfItsFirstLineIs(t *testing.T) {
	for content, want := range map[string]string{
		"\n{\"text\": \"a\"}\n": "a|", "[\n{\"text\": \"a\"}]": "a|", "{}\n{\"text\": \"a\"}": `!line 1: no key "text"`,
		"{\"hi\" she said.\n": "", "{\"hi\nthere\"": "", "[1] See.\n": "", "1984\n": "", "\"Hi.\"\n": "",
	} {
		if want == "" {
			want = content + "|"
		}
		got, err := documentsOf(t, pipe(t, content), TextOptions{})
		assertRead(t, content, want, got, err)
	}
	for content, format := range map[string]Format{"a\tb\n": "", `{"src":"a","tgt":"b"}`: "", "src,tgt\na,b\n": CSV} {
		got, err := pairsOf(t, pipe(t, content), Options{Format: format})
		assertRead(t, content, "a|b", got, err)
	}
}

// readAll returns the values of a file's records that are not blank.
func readAll(t testing.TB, path string, fields ...field) (all [][]string, err error) {
	in, err := openInput(path)
	require.NoError(t, err)
	defer func() { require.NoError(t, in.file.Close()) }()
	in.format = FormatOf(path)
	records, err := openRecords(in, fields...)
	if err != nil {
		return nil, err
	}
	last := 0
	err = records(func(r record) bool {
		require.GreaterOrEqual(t, r.line, last)
		if last = r.line; !isBlank(strings.Join(r.values, "")) {
			all = append(all, r.values)
		}
		return true
	})
	return all, err
}

var sides = []field{{role: sourceName, usual: []string{"source"}}, {role: targetName, usual: []string{"target"}}}

// check tries the same cases in every run.
func check(t *testing.T, property func(*rapid.T)) {
	require.NoError(t, errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.nofailfile", "true")))
	rapid.Check(t, property)
}

func drawRows(t *rapid.T, pattern string) [][]string {
	return rapid.SliceOfN(rapid.SliceOfN(rapid.StringMatching(pattern), 2, 2), 1, 6).Draw(t, "rows")
}

func TestWhatALibraryWritesIsReadBack(t *testing.T) {
	check(t, func(r *rapid.T) {
		rows := drawRows(r, `["',;{]{0,2}[aä]["\n\t ,;b]{0,4}`)
		encoded, err := json.MarshalIndent(rows, "", " ")
		require.NoError(r, err)
		files := map[string]string{"a.json": string(encoded)}
		for name, separator := range map[string]rune{"commas.csv": ',', "semicolons.csv": ';', "a.tsv": '\t'} {
			var table bytes.Buffer
			writer := csv.NewWriter(&table)
			writer.Comma = separator
			require.NoError(r, writer.WriteAll(slices.Insert(slices.Clone(rows), 0, []string{"source", "target"})))
			files[name] = table.String()
		}
		for name, content := range files {
			got, err := readAll(t, save(t, name, content), sides...)
			if name == "a.tsv" && err != nil {
				require.ErrorContains(r, err, "quoted-tsv")
				continue
			}
			require.NoError(r, err, name)
			require.Equal(r, rows, got, name)
		}
	})
}

func TestBareQuotationMarksSwallowNoLine(t *testing.T) {
	check(t, func(r *rapid.T) {
		rows, content := drawRows(r, `"?a("b)?"?`), ""
		for _, cells := range rows {
			content += strings.Join(cells, "\t") + "\n"
		}
		got, err := readAll(t, save(t, "a.tsv", content), sides...)
		if err != nil {
			require.Regexp(r, `line \d+: .*"plain-tsv"`, err.Error())
			return
		}
		require.Len(r, got, len(rows))
	})
}

// FuzzRecords holds that records come in line order, and that only an input error stops them.
func FuzzRecords(f *testing.F) {
	for _, test := range pairCases {
		f.Add(test.text, test.source, test.target)
	}
	f.Fuzz(func(t *testing.T, text, source, target string) {
		fields := slices.Clone(sides)
		fields[0].given, fields[1].given = source, target
		for _, name := range []string{"a.tsv", "a.csv", "a.json"} {
			_, err := readAll(t, save(t, name, text), fields...)
			require.True(t, err == nil || fault.IsInput(err), "%v", err)
		}
	})
}
