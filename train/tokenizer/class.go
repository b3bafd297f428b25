package tokenizer

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A tokenizerClass is one of transformers' classes. All but the generic one take only the pieces, the merges and the template from
// tokenizer.json, and make the other steps anew from tokenizer_config.json.
type tokenizerClass struct {
	needs    string            // the kind of vocabulary, as source.kind names it
	defaults map[string]string // the special tokens, by role
	// rebuild sets the steps, and finish runs once all tokens have their ids.
	rebuild func(d *description, c *config, s source) error
	finish  func(d *description, c *config) error
}

const genericClass = "PreTrainedTokenizer"

// classes holds the classes by name, without the suffix Fast.
var classes = map[string]tokenizerClass{
	genericClass:        {},
	"TokenizersBackend": {},
	"GPT2Tokenizer": {
		needs: "byte-level BPE", rebuild: rebuildGPT2,
		defaults: map[string]string{"bos_token": endOfText, "eos_token": endOfText, "unk_token": endOfText, "pad_token": ""},
	},
	"Qwen2Tokenizer": {
		needs: "byte-level BPE", rebuild: rebuildQwen2, finish: finishQwen2,
		defaults: map[string]string{"eos_token": endOfText, "unk_token": endOfText, "pad_token": endOfText},
	},
	"LlamaTokenizer": {
		needs: "BPE", rebuild: rebuildLlama,
		defaults: map[string]string{"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"},
	},
	"T5Tokenizer": {
		needs: "Unigram", rebuild: rebuildT5, finish: frameWithEnd,
		defaults: map[string]string{"eos_token": "</s>", "unk_token": "<unk>", "pad_token": "<pad>"},
	},
	"MarianTokenizer": {
		needs: "Marian", rebuild: rebuildMarian, finish: frameWithEnd,
		defaults: map[string]string{"eos_token": "</s>", "unk_token": "<unk>", "pad_token": "<pad>"},
	},
	"BertTokenizer":       bertClass,
	"DistilBertTokenizer": bertClass,
}

var bertClass = tokenizerClass{
	needs: "WordPiece", rebuild: rebuildBert, finish: finishBert,
	defaults: map[string]string{"unk_token": "[UNK]", "sep_token": "[SEP]", "pad_token": "[PAD]", "cls_token": "[CLS]", "mask_token": "[MASK]"},
}

var (
	classOfModelType = map[string]string{
		"": genericClass, "llama": genericClass, "mistral": genericClass, "gpt2": "GPT2Tokenizer", "qwen2": "Qwen2Tokenizer", "qwen3": "Qwen2Tokenizer",
		"t5": "T5Tokenizer", "marian": "MarianTokenizer", "bert": "BertTokenizer", "distilbert": "BertTokenizer",
	}
	// These files describe no pipeline, so the generic class has nothing to go by.
	classOfFile = map[string]string{vocabFile: "GPT2Tokenizer", wordPieceFile: "BertTokenizer", sourceFile: "MarianTokenizer"}
)

func kindOf(m model) string {
	switch m := m.(type) {
	case *sentencePiece:
		if !m.file.isBPE {
			return "Unigram"
		}
	case *unigram:
		return "Unigram"
	case *wordPiece:
		return "WordPiece"
	case *marian:
		return "Marian"
	}
	return "BPE"
}

func (s source) kind() string {
	if s.isByteLevel {
		return "byte-level " + kindOf(s.model)
	}
	return kindOf(s.model)
}

// class picks the class that AutoTokenizer does.
func (c *config) class(s source) (tokenizerClass, error) {
	name := strings.TrimSuffix(c.className, "Fast")
	switch usual, known := classOfModelType[c.modelType]; {
	case name == "" && s.isOurs:
		name = genericClass
	case name == "" && !known:
		return tokenizerClass{}, fmt.Errorf("%s names no tokenizer_class, and that of model_type %q is not known (known: %s)",
			configFile, c.modelType, strings.Join(slices.Sorted(maps.Keys(classOfModelType))[1:], ", "))
	case name == "", c.modelType == "mistral", c.modelType == "qwen2": // for which it distrusts the class that is named
		name = usual
	}
	class, known := classes[name]
	if !known {
		return class, fmt.Errorf("tokenizer_class %q is not supported (supported, also with Fast at the end: %s)",
			c.className, strings.Join(slices.Sorted(maps.Keys(classes)), ", "))
	}
	if implied, found := classOfFile[s.name]; found && class.rebuild == nil {
		name, class = implied, classes[implied]
	}
	// transformers would go on, and give ids that the model has never seen.
	if class.rebuild != nil && class.needs != s.kind() {
		return class, fmt.Errorf(`%s needs a %s vocabulary, but that of %s is %s; to use tokenizer.json as it is, `+
			`set tokenizer_class to "PreTrainedTokenizerFast" in %s`, name, class.needs, s.name, s.kind(), configFile)
	}
	return class, nil
}

func (c *config) prefixSpaceOr(usual bool) bool { return *cmp.Or(c.prefixSpace, &usual) }

func rebuildGPT2(d *description, c *config, s source) error {
	d.model.(*bpe).bpeOptions = bpeOptions{}
	d.splitterJSON, d.decoderJSON = byteLevelJSON(c.prefixSpaceOr(false), true), gpt2Decoder
	if s.name == vocabFile {
		c.lookForAddedTokensAtOnce()
	}
	return nil
}

// lookForAddedTokensAtOnce is for a pipeline without a normaliser. If all its tokens are normalised, that is as if none were, and
// only the latter gives the bytes of format 1 that earlier runs have in their fingerprints.
func (c *config) lookForAddedTokensAtOnce() {
	tokens := slices.Collect(maps.Values(c.added))
	listed := map[string]bool{}
	for _, token := range tokens {
		listed[token.Content] = true
	}
	tokens = append(tokens, slices.DeleteFunc(c.specialTokens(), func(token addedToken) bool { return listed[token.Content] })...)
	if slices.ContainsFunc(tokens, func(token addedToken) bool { return !token.Normalized }) {
		return
	}
	for id, token := range c.added {
		token.Normalized = false
		c.added[id] = token
	}
	for role, token := range c.named {
		token.Normalized = false
		c.named[role] = token
	}
}

func byteLevelJSON(prefixSpace, useRegex bool) json.RawMessage {
	return fmt.Appendf(nil, `{"type": "ByteLevel", "add_prefix_space": %t, "trim_offsets": true, "use_regex": %t}`, prefixSpace, useRegex)
}

const qwen2Pattern = `(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`

func rebuildQwen2(d *description, c *config, _ source) error {
	d.model.(*bpe).bpeOptions = bpeOptions{}
	d.normalizerJSON, d.decoderJSON = []byte(`{"type": "NFC"}`), gpt2Decoder
	d.splitterJSON = fmt.Appendf(nil, `{"type": "Sequence", "pretokenizers": [
		{"type": "Split", "pattern": {"Regex": %s}, "behavior": "Isolated", "invert": false}, %s]}`,
		quote(qwen2Pattern), byteLevelJSON(c.prefixSpaceOr(false), false))
	return nil
}

// finishQwen2 takes all options from the special tokens.
func finishQwen2(d *description, c *config) error {
	tokens := c.specialTokens()
	for i, token := range tokens {
		tokens[i] = specialToken(token.Content)
	}
	return d.addTokens(tokens)
}

func metaspaceJSON(scheme string, split bool) json.RawMessage {
	return fmt.Appendf(nil, `{"type": "Metaspace", "replacement": "▁", "prepend_scheme": %q, "split": %t}`, scheme, split)
}

func rebuildLlama(d *description, c *config, _ source) error {
	scheme, strip := "first", `, {"type": "Strip", "content": " ", "start": 1, "stop": 0}`
	if !c.prefixSpaceOr(true) {
		scheme, strip = "never", ""
	} else if c.legacy {
		scheme = "always"
	}
	if m, ok := d.model.(*sentencePiece); ok {
		m.scheme = scheme
		return nil
	}
	d.model.(*bpe).bpeOptions = bpeOptions{fuseUnknown: true, byteFallback: true}
	d.splitterJSON = metaspaceJSON(scheme, false)
	d.decoderJSON = fmt.Appendf(nil, `{"type": "Sequence", "decoders": [
		{"type": "Replace", "pattern": {"String": "▁"}, "content": " "}, {"type": "ByteFallback"}, {"type": "Fuse"}%s]}`, strip)
	return nil
}

const mostExtraIDs = 1 << 16

func rebuildT5(d *description, c *config, s source) error {
	if c.extraIDs < 0 || c.extraIDs > mostExtraIDs {
		return fmt.Errorf("%s: extra_ids is %d, but must be 0 to %d", configFile, c.extraIDs, mostExtraIDs)
	}
	extra := make([]addedToken, c.extraIDs)
	for number := range extra {
		extra[number] = specialToken(fmt.Sprintf("<extra_id_%d>", number))
	}
	if !c.listsExtra {
		c.extra = slices.Clone(extra)
	}
	m, ok := d.model.(*unigram)
	if !ok { // A SentencePiece model lacks these tokens, which follow its pieces from the last to the first.
		slices.Reverse(extra)
		return d.addTokens(extra)
	}
	m.lattice.unknown, m.byteFallback = 2, false
	// Of the file's normalisers, only the table of replacements stays.
	new(reading).object("", s.normalizerJSON).eachStep("normalizers", func(kind string, o *object) {
		o.ignore(o.keys...)
		if kind == "Precompiled" && d.normalizerJSON == nil {
			d.normalizerJSON = []byte(quote(o.members))
		}
	})
	d.decoderJSON = metaspaceJSON("always", true)
	d.splitterJSON = fmt.Appendf(nil, `{"type": "Sequence", "pretokenizers": [{"type": "WhitespaceSplit"}, %s]}`, d.decoderJSON)
	return nil
}

func frameWithEnd(d *description, c *config) error { return c.frame(d, "", "eos_token") }

func rebuildBert(d *description, c *config, _ source) error {
	options := bertOptions
	options.unknown = c.named["unk_token"].Content
	if m := d.model.(*wordPiece); m.wordPieceOptions != options {
		d.model = newWordPiece(m.vocabulary, options)
	}
	d.normalizerJSON = fmt.Appendf(nil, `{"type": "BertNormalizer", "clean_text": true,
		"handle_chinese_chars": %t, "strip_accents": %s, "lowercase": %t}`, c.spaceIdeographs, quote(c.stripAccents), c.lowercase)
	d.splitterJSON, d.decoderJSON = []byte(`{"type": "BertPreTokenizer"}`), []byte(`{"type": "WordPiece", "prefix": "##", "cleanup": true}`)
	return nil
}

func finishBert(d *description, c *config) error { return c.frame(d, "cls_token", "sep_token") }

// frame sets a template of the tokens that have these roles.
func (c *config) frame(d *description, before, after string) error {
	for _, role := range []string{before, after} {
		if role != "" && c.named[role].Content == "" {
			return fmt.Errorf("%s is null, but this class of tokenizer adds it to every text", role)
		}
	}
	d.setTemplate(c.named[before].Content, c.named[after].Content)
	return nil
}
