package tokenizer

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/internal/lines"
)

// formatVersion is stored in the model, since Hugging Face refuses unknown keys beside it. That
// library drops the key when it saves, so a file without it is taken for version 1.
const formatVersion = 1

// pipeline is all that surrounds the model, in Hugging Face's terms. The special tokens are not
// "added tokens", which that library would pick out of the text.
const pipeline = `
"version": "1.0",
"truncation": null,
"padding": null,
"added_tokens": [],
"normalizer": {"type": "Sequence", "normalizers": [
  {"type": "NFC"},
  {"type": "Strip", "strip_left": true, "strip_right": true},
  {"type": "Replace", "pattern": {"Regex": "\\s+"}, "content": " "},
  {"type": "Prepend", "prepend": " "}
]},
"pre_tokenizer": {"type": "Split", "pattern": {"String": " "}, "behavior": "MergedWithNext", "invert": false},
"post_processor": null,
"decoder": {"type": "Sequence", "decoders": [
  {"type": "ByteFallback"},
  {"type": "Fuse"},
  {"type": "Strip", "content": " ", "start": 1, "stop": 0}
]}`

// modelSettings is the part of the model that is the same in every tokenizer.
const modelSettings = `
"type": "BPE",
"dropout": null,
"unk_token": "<unk>",
"continuing_subword_prefix": null,
"end_of_word_suffix": null,
"fuse_unk": false,
"byte_fallback": true`

// JSON returns the tokenizer as the text of a tokenizer.json. Equal tokenizers give equal bytes.
func (t *Tokenizer) JSON() []byte {
	outer, settings, pieces := pipeline, modelSettings, t.pieces
	if t.bytes != nil {
		added := append([]addedToken{}, t.bytes.added...) // never null
		outer, settings, pieces = fmt.Sprintf(byteLevelPipeline, quote(added)), byteLevelSettings, pieces[:t.bytes.own]
	}
	vocab, merges := make([]string, len(pieces)), make([]string, len(t.merges))
	for id, piece := range pieces {
		vocab[id] = fmt.Sprintf("\n%s: %d", quote(piece), id)
	}
	for rank, merge := range t.merges {
		merges[rank] = fmt.Sprintf("\n[%s, %s]", quote(t.pieces[merge.left]), quote(t.pieces[merge.right]))
	}
	return fmt.Appendf(nil, `{%s,
"model": {%s,
"espalier_format": %d,
"ignore_merges": %t,
"vocab": {%s},
"merges": [%s]
}}
`, outer, settings, formatVersion, t.wholeWords, strings.Join(vocab, ","), strings.Join(merges, ","))
}

func quote(value any) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // strings and decoded JSON always encode
	return strings.TrimSuffix(text.String(), "\n")
}

// Load reads the tokenizer.json at path. See [Parse].
func Load(path string) (*Tokenizer, error) {
	text, err := lines.ReadFile(path)
	if err != nil {
		return nil, err
	}
	t, err := Parse([]byte(strings.Join(text, "\n")))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return t, nil
}

// Parse reads the text of a tokenizer.json, as [Tokenizer.JSON] writes it or Hugging Face's library
// saves it again, or a byte-level one such as GPT-2's.
// A file that asks for any other processing is refused, naming the setting.
func Parse(text []byte) (*Tokenizer, error) {
	t, err := parse(text)
	if err != nil {
		return nil, fault.Input("unusable tokenizer: %w", err)
	}
	return t, nil
}

func parse(text []byte) (*Tokenizer, error) {
	var outer map[string]any
	if err := json.Unmarshal(text, &outer); err != nil {
		var syntax *json.SyntaxError
		if errors.As(err, &syntax) {
			return nil, fmt.Errorf("not JSON at line %d: %w", 1+bytes.Count(text[:syntax.Offset], []byte("\n")), err)
		}
	}
	settings, _ := outer["model"].(map[string]any)
	if settings == nil {
		return nil, errors.New(`it has no "model", so it is not a tokenizer.json`)
	}
	if version, stated := settings["espalier_format"]; stated && version != float64(formatVersion) {
		return nil, fmt.Errorf("it has format %s, and this release reads format %d; upgrade espalier", quote(version), formatVersion)
	}
	if cutter, _ := outer["pre_tokenizer"].(map[string]any); cutter["type"] == "ByteLevel" && settings["byte_fallback"] != true {
		return parseByteLevel(text)
	}
	unsupported := append(
		differences("model.", settings, modelSettings, "espalier_format", "ignore_merges", "vocab", "merges"),
		differences("", outer, pipeline, "model")...)
	if len(unsupported) > 0 {
		return nil, fmt.Errorf("not supported: %s; use a tokenizer that espalier learned, or cut the text into "+
			"pieces beforehand and use the whitespace tokenizer", strings.Join(unsupported, ", "))
	}
	var file struct{ Model storedModel }
	if err := json.Unmarshal(text, &file); err != nil {
		return nil, err
	}
	return file.Model.tokenizer()
}

// differences names the settings in got, other than the free ones, that are not as in the JSON
// members of expected. An absent setting counts as null.
func differences(prefix string, got map[string]any, expected string, free ...string) []string {
	var want map[string]any
	if err := json.Unmarshal([]byte("{"+expected+"}"), &want); err != nil {
		panic(err)
	}
	all := maps.Clone(want)
	maps.Copy(all, got)
	var found []string
	for _, key := range slices.Sorted(maps.Keys(all)) {
		if value := got[key]; !slices.Contains(free, key) && !reflect.DeepEqual(value, want[key]) {
			if object, _ := value.(map[string]any); object["type"] != nil {
				value = object["type"]
			}
			found = append(found, fmt.Sprintf("%s%s %.40s", prefix, key, quote(value)))
		}
	}
	return found
}

type storedModel struct {
	WholeWords bool             `json:"ignore_merges"`
	Vocab      map[string]int32 `json:"vocab"`
	Merges     [][]string       `json:"merges"`
}

func (m storedModel) tokenizer() (*Tokenizer, error) {
	for id, piece := range reservedPieces() {
		if stored, found := m.Vocab[piece]; !found || int(stored) != id {
			return nil, fmt.Errorf("model.vocab must give %s the id %d", piece, id)
		}
	}
	pieces, err := piecesByID(m.Vocab)
	if err != nil {
		return nil, err
	}
	merges := make([]pair, len(m.Merges))
	for rank, parts := range m.Merges {
		if len(parts) != 2 || min(m.Vocab[parts[0]], m.Vocab[parts[1]], m.Vocab[parts[0]+parts[1]]) < MinSize {
			return nil, fmt.Errorf("model.merges has %q, but a merge must join two ordinary pieces of the vocabulary into a third", parts)
		}
		merges[rank] = pair{m.Vocab[parts[0]], m.Vocab[parts[1]]}
	}
	return assemble(pieces, merges, m.WholeWords), nil
}

func piecesByID(vocab map[string]int32) ([]string, error) {
	pieces := make([]string, len(vocab))
	for _, piece := range slices.Sorted(maps.Keys(vocab)) {
		id := vocab[piece]
		if piece == "" || id < 0 || int(id) >= len(pieces) || pieces[id] != "" {
			return nil, fmt.Errorf("model.vocab gives %q the id %d, but must give each id from 0 to %d to one piece of text",
				piece, id, len(pieces)-1)
		}
		pieces[id] = piece
	}
	return pieces, nil
}
