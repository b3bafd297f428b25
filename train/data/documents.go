package data

import (
	"cmp"
	"io"
	"slices"
	"strings"
	"unicode"

	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/train/tokenizer"
)

// write makes the cache file of running text.
func (o TextOptions) write(out io.Writer, key string, inputs []*input, options Options) error {
	in, vocabulary := inputs[0], options.Tokenizer
	passages, err := openPassages(in, o.Field, options.Whitespace || vocabulary != nil && !vocabulary.KeepsLines())
	if err == nil && vocabulary == nil {
		vocabulary, err = learnText(passages, options)
	}
	if err != nil {
		return err
	}
	joiner, err := newJoiner(vocabulary)
	if err != nil {
		return err
	}
	writer, blank := newCacheWriter(out, key, vocabulary), true
	read := func(yield func(passage) bool) error {
		return passages(func(p passage) bool {
			writer.summary.Bytes += int64(p.size())
			blank = blank && isBlank(p.text)
			return yield(p)
		})
	}
	type encoded struct{ ids, ended []int32 }
	end := joiner.end
	err = encodeInOrder(read, func(p passage) (e encoded) {
		e.ids = encodePassage(vocabulary, p, end)
		if p.unended {
			p.text = p.ended()
			e.ended = encodePassage(vocabulary, p, end)
		}
		return e
	}, func(e encoded) error {
		before := joiner
		ids := joiner.join(e.ids)
		if e.ended != nil {
			return writer.addText(ids, before.join(e.ended))
		}
		return writer.addText(ids, ids)
	})
	if err = cmp.Or(in.checkUnchanged(), err); err != nil {
		return err
	}
	if blank {
		return fault.Input("%s has no text, only white space", in.name)
	}
	writer.summary.Documents = joiner.documents
	return writer.finish()
}

func encodePassage(vocabulary *tokenizer.Tokenizer, p passage, end int32) (ids []int32) {
	if p.continued && strings.IndexFunc(p.text, unicode.IsSpace) == 0 {
		// Some tokenizers put a space before a text. A word in front, whose ids are dropped, takes that instead.
		const word = "a"
		ids = vocabulary.Encode(word + p.text)[len(vocabulary.Encode(word)):]
	} else {
		ids = vocabulary.Encode(p.text)
	}
	if p.last {
		return append(ids, end)
	}
	return ids
}

// startTokens returns what a model reads before a document: the tokens that the template puts before a text, or else
// the end token, as GPT-2 has it.
func startTokens(vocabulary *tokenizer.Tokenizer) []int32 {
	const text = -1
	templated := vocabulary.Template([]int32{text})
	if count := slices.Index(templated, text); count > 0 {
		return templated[:count]
	}
	end, _ := vocabulary.End()
	return []int32{end}
}

// A joiner puts the start tokens before each document. The very first is left out, as it is read but never predicted.
type joiner struct {
	start      []int32
	end        int32
	inDocument bool
	documents  int64 // that have ended
}

func newJoiner(vocabulary *tokenizer.Tokenizer) (joiner, error) {
	end, ok := vocabulary.End()
	if !ok {
		return joiner{}, fault.Input("the tokenizer has no token to end a document with: give the folder whose tokenizer_config.json names eos_token")
	}
	return joiner{start: startTokens(vocabulary), end: end}, nil
}

// join takes the text's next ids.
func (j *joiner) join(ids []int32) []int32 {
	joined := make([]int32, 0, len(ids)+len(j.start))
	for _, id := range ids {
		if !j.inDocument {
			j.inDocument = true
			// An end token that is also the start token serves as both.
			if j.documents == 0 || j.start[0] == j.end {
				joined = append(joined, j.start[1:]...)
			} else {
				joined = append(joined, j.start...)
			}
			if id == j.start[0] && id != j.end { // The text spells its own.
				continue
			}
		}
		joined = append(joined, id)
		if id == j.end {
			j.inDocument, j.documents = false, j.documents+1
		}
	}
	return joined
}

func learnText(passages stream[passage], options Options) (*tokenizer.Tokenizer, error) {
	var readErr error
	texts := func(yield func(string) bool) {
		readErr = passages(func(p passage) bool { return yield(p.ended()) })
	}
	method := tokenizer.LearnByteLevel
	if options.Whitespace {
		method = tokenizer.LearnWhitespace
	}
	learned, err := method(texts, options.Vocab)
	return learned, cmp.Or(readErr, err)
}
