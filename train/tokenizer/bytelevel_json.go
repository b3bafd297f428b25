package tokenizer

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/internal/lines"
)

const byteLevelPipeline = `
"version": "1.0",
"truncation": null,
"padding": null,
"added_tokens": %s,
"normalizer": null,
"pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true, "use_regex": true},
"post_processor": {"type": "ByteLevel", "add_prefix_space": true, "trim_offsets": false, "use_regex": true},
"decoder": {"type": "ByteLevel", "add_prefix_space": true, "trim_offsets": true, "use_regex": true}`

const byteLevelSettings = `
"type": "BPE",
"dropout": null,
"unk_token": null,
"continuing_subword_prefix": "",
"end_of_word_suffix": "",
"fuse_unk": false,
"byte_fallback": false`

// byteLevelFile is what decides the ids in a byte-level tokenizer.json. Padding, truncation and the
// post-processor only frame a text, which Encode leaves to its caller.
type byteLevelFile struct {
	Added        []addedToken `json:"added_tokens"`
	Normalizer   any
	PreTokenizer struct {
		PrefixSpace bool  `json:"add_prefix_space"`
		UseRegex    *bool `json:"use_regex"`
	} `json:"pre_tokenizer"`
	Model struct {
		Type       string
		Dropout    float64
		Prefix     string `json:"continuing_subword_prefix"`
		Suffix     string `json:"end_of_word_suffix"`
		WholeWords bool   `json:"ignore_merges"`
		Vocab      map[string]int32
		Merges     []storedMerge
	}
}

// A storedMerge is two pieces: as a list, or in older files with a space between them.
type storedMerge []string

func (m *storedMerge) UnmarshalJSON(text []byte) error {
	var joined string
	if json.Unmarshal(text, &joined) != nil {
		return json.Unmarshal(text, (*[]string)(m))
	}
	*m = strings.Split(joined, " ")
	return nil
}

func parseByteLevel(text []byte) (*Tokenizer, error) {
	var file byteLevelFile
	if err := json.Unmarshal(text, &file); err != nil {
		return nil, err
	}
	return file.tokenizer()
}

// LoadGPT2 reads a byte-level tokenizer from the older pair of files, vocab.json and merges.txt. added
// gives the ids of tokens that are picked out of the text whole, as <|endoftext|> always is.
func LoadGPT2(vocabPath, mergesPath string, added map[string]int32) (*Tokenizer, error) {
	var file byteLevelFile
	vocab, err := lines.ReadFile(vocabPath)
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal([]byte(strings.Join(vocab, "\n")), &file.Model.Vocab); err != nil {
		return nil, fault.Input("%s must be a JSON object that gives each piece its id: %w", vocabPath, err)
	}
	merges, err := lines.ReadFile(mergesPath)
	if err != nil {
		return nil, err
	}
	for number, line := range merges {
		if line != "" && (number > 0 || !strings.HasPrefix(line, "#version")) {
			file.Model.Merges = append(file.Model.Merges, strings.Split(line, " "))
		}
	}
	whole := map[string]int32{}
	if id, found := file.Model.Vocab[endOfText]; found {
		whole[endOfText] = id
	}
	maps.Copy(whole, added)
	for _, content := range slices.Sorted(maps.Keys(whole)) {
		file.Added = append(file.Added, addedToken{ID: whole[content], Content: content, Special: content == endOfText})
	}
	t, err := file.tokenizer()
	if err != nil {
		return nil, fault.Input("%s and %s are not a usable tokenizer: %w", vocabPath, mergesPath, err)
	}
	return t, nil
}

func (f byteLevelFile) unsupported() (settings []string) {
	for setting, set := range map[string]bool{
		"normalizer": f.Normalizer != nil, "pre_tokenizer.add_prefix_space": f.PreTokenizer.PrefixSpace,
		"pre_tokenizer.use_regex false":     f.PreTokenizer.UseRegex != nil && !*f.PreTokenizer.UseRegex,
		"model.type " + quote(f.Model.Type): cmp.Or(f.Model.Type, "BPE") != "BPE", "model.dropout": f.Model.Dropout != 0,
		"model.continuing_subword_prefix": f.Model.Prefix != "", "model.end_of_word_suffix": f.Model.Suffix != "",
	} {
		if set {
			settings = append(settings, setting)
		}
	}
	for _, token := range f.Added {
		if token.SingleWord || token.StripLeft || token.StripRight {
			settings = append(settings, "single_word, lstrip or rstrip for the added token "+quote(token.Content))
		}
	}
	slices.Sort(settings)
	return settings
}

func (f byteLevelFile) tokenizer() (*Tokenizer, error) {
	if settings := f.unsupported(); len(settings) > 0 {
		return nil, fmt.Errorf("not supported in a byte-level tokenizer: %s", strings.Join(settings, ", "))
	}
	vocab := f.Model.Vocab
	pieces, err := piecesByID(vocab)
	if err != nil {
		return nil, err
	}
	for value, character := range characterOf {
		if _, found := vocab[string(character)]; !found {
			return nil, fmt.Errorf("the vocabulary lacks the byte 0x%02X, and so would lose text", value)
		}
	}
	merges := make([]pair, len(f.Model.Merges))
	for rank, parts := range f.Model.Merges {
		lacks := func(piece string) bool { _, found := vocab[piece]; return !found }
		if len(parts) != 2 || lacks(parts[0]) || lacks(parts[1]) || lacks(parts[0]+parts[1]) {
			return nil, fmt.Errorf("merge %d is %q, but must join two pieces of the vocabulary into a third", rank+1, []string(parts))
		}
		merges[rank] = pair{vocab[parts[0]], vocab[parts[1]]}
	}
	t := assemble(pieces, merges, f.Model.WholeWords)
	t.bytes = &byteLevel{own: len(pieces), added: f.Added}
	return t, t.addTokens()
}

// addTokens gives the added tokens their places in the vocabulary, and finds the one that ends a text.
func (t *Tokenizer) addTokens() error {
	added := t.bytes.added
	slices.SortStableFunc(added, func(a, b addedToken) int { return cmp.Compare(a.ID, b.ID) })
	for _, token := range added {
		if int(token.ID) == len(t.pieces) {
			t.pieces = append(t.pieces, token.Content)
		}
		if token.Content == "" || token.ID < 0 || int(token.ID) >= len(t.pieces) || t.pieces[token.ID] != token.Content {
			return fmt.Errorf("the added token %q has the id %d, which is neither its own in the vocabulary nor the next free one",
				token.Content, token.ID)
		}
	}
	for _, name := range []string{endOfText, "</s>"} {
		if t.bytes.end = int32(slices.Index(t.pieces, name)); t.bytes.end >= 0 {
			return nil
		}
	}
	return fmt.Errorf("it has neither %s nor </s> to end a text with", endOfText)
}
