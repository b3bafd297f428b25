package data

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A run resumes only on a corpus with its stored fingerprint. These are the first release's.
func TestFingerprintsNeverChange(t *testing.T) {
	const marks = "\"Stop!\" he said.\t\"Halt!\"\n\"open\t5\" lang\n\"say \"\"a\"\"\"\tb\n"
	for _, test := range []struct {
		name, content string
		text, words   bool
		want          string
	}{
		{"a.tsv", "en\tde\nThe pear.\tDie Birne.", false, false, "b48de9325d5325b4"},
		{"a.tsv", marks, false, false, "1a7cbb419ddcee82"},
		{"a.txt", marks, false, true, "21471fe57534393f"},
		{"a.jsonl", `{"src": "The pear.", "tgt": "Die Äste."}` + "\n", false, false, "55a7e5c6703eae4b"},
		{"a.txt", "a pear \n\n a pear \n", true, false, "e6bf1f9b5ba7d769"},
		{"a.txt", "a pear \n\n a pear ", true, false, "e6bf1f9b5ba7d769"},
		{"a.txt", "a pear \n\n a pear ", true, true, "701ef897461ce854"},
		{"a.txt", "a pear\n  ", true, true, "f7ddac650b146fcb"},
		{"a.jsonl", `{"text": "a pear"}` + "\n" + `{"text": "a pear\n"}`, true, false, "2e4cadde91940a57"},
	} {
		path := filepath.Join(t.TempDir(), test.name)
		require.NoError(t, os.WriteFile(path, []byte(test.content), 0o600))
		var loaded interface {
			Fingerprint() string
			Close() error
		}
		var err error
		if test.text {
			loaded, err = LoadText(path, TextOptions{Whitespace: test.words, CacheDir: t.TempDir()})
		} else {
			options := Options{Whitespace: test.words, CacheDir: t.TempDir()}
			if test.name == "a.tsv" {
				options.SourceField, options.TargetField = "1", "2"
			}
			loaded, err = LoadFile(path, options)
		}
		require.NoError(t, err)
		assert.Equal(t, test.want, loaded.Fingerprint()[:16], "%q", test.content)
		require.NoError(t, loaded.Close())
	}
}
