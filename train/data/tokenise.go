package data

import (
	"cmp"
	"io"
	"runtime"
	"strings"

	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/train/tokenizer"
)

// A chunk of pairs is one goroutine's work.
const (
	chunkPairs = 4096
	chunkBytes = 512 << 10
)

// tokenPair is a textPair as ids, without EOS. Both sides of a blank pair are empty.
type tokenPair struct {
	source, target []int32
	line           int
}

// tokenise writes the cache file for the inputs to out.
func tokenise(out io.Writer, key string, inputs []*input, options Options) error {
	pairs, err := openPairs(inputs, options)
	if err != nil {
		return err
	}
	vocabulary := options.Tokenizer
	if vocabulary == nil {
		if vocabulary, err = learn(pairs, options); err != nil {
			return err
		}
	}
	writer := newCacheWriter(out, key, vocabulary)
	report := &writer.summary.Report
	report.MaxLength, report.Policy = options.MaxLength, options.Long
	finish := func(ids []int32) []int32 { return asSentence(vocabulary, ids[:min(len(ids), options.MaxLength)]) }
	err = encodePairs(pairs, vocabulary, func(pair tokenPair) error {
		if len(pair.source) == 0 {
			report.Blank.add(pair.line)
			return nil
		}
		if max(len(pair.source), len(pair.target)) > options.MaxLength {
			report.Long.add(pair.line)
			if options.Long != Truncate {
				return nil
			}
		}
		return writer.add(finish(pair.source), finish(pair.target))
	})
	var names []string
	for _, in := range inputs {
		err = cmp.Or(in.checkUnchanged(), err)
		names = append(names, in.name)
	}
	if err := cmp.Or(err, report.check(strings.Join(names, " and "))); err != nil {
		return err
	}
	return writer.finish()
}

// asSentence adds the special tokens of one side of a pair, of which the last is the end token.
func asSentence(vocabulary *tokenizer.Tokenizer, ids []int32) []int32 {
	if vocabulary.HasReservedIDs() {
		return append(ids, tokenizer.EOS)
	}
	return vocabulary.Template(ids)
}

// check refuses a corpus that breaks the Fail policy, or of which nothing is left.
func (r Report) check(name string) error {
	remarks := r.remarks()
	if r.Policy == Fail && r.Long.Count > 0 {
		return fault.Input("%s: %s; raise the maximum length, or skip or truncate long pairs", name, remarks[len(remarks)-1])
	}
	if r.Pairs == 0 {
		return fault.Input("%s: %s", name, strings.Join(append([]string{"no usable sentence pairs"}, remarks...), "; "))
	}
	return nil
}

// learn makes one vocabulary for both sides, since the model ties their embeddings.
func learn(pairs stream[textPair], options Options) (*tokenizer.Tokenizer, error) {
	var readErr error
	sentences := func(yield func(string) bool) {
		readErr = pairs(func(pair textPair) bool {
			return pair.blank() || yield(pair.source) && yield(pair.target)
		})
	}
	method := tokenizer.LearnBPE
	if options.Whitespace {
		method = tokenizer.LearnWhitespace
	}
	learned, err := method(sentences, options.Vocab)
	return learned, cmp.Or(readErr, err)
}

// encodePairs gives the pairs to accept in file order.
func encodePairs(pairs stream[textPair], vocabulary *tokenizer.Tokenizer, accept func(tokenPair) error) error {
	return encodeInOrder(pairs, func(pair textPair) tokenPair {
		if pair.blank() {
			return tokenPair{line: pair.line}
		}
		return tokenPair{vocabulary.Encode(pair.source), vocabulary.EncodeTarget(pair.target), pair.line}
	}, accept)
}

// encodeInOrder encodes what read yields on every core, and gives the results to accept in the same
// order. Only a few chunks are in memory at a time.
func encodeInOrder[T interface{ size() int }, IDs any](read stream[T], encode func(T) IDs, accept func(IDs) error) error {
	var (
		chunk     []T
		size      int
		running   []chan []IDs
		acceptErr error
	)
	dispatch := func(leaveRunning int) {
		result := make(chan []IDs, 1)
		go func(chunk []T) {
			encoded := make([]IDs, len(chunk))
			for i, text := range chunk {
				encoded[i] = encode(text)
			}
			result <- encoded
		}(chunk)
		chunk, size = make([]T, 0, len(chunk)), 0
		for running = append(running, result); len(running) > leaveRunning; running = running[1:] {
			for _, ids := range <-running[0] {
				if acceptErr == nil {
					acceptErr = accept(ids)
				}
			}
		}
	}
	readErr := read(func(text T) bool {
		chunk = append(chunk, text)
		if size += text.size(); size >= chunkBytes || len(chunk) == chunkPairs {
			dispatch(runtime.GOMAXPROCS(0))
		}
		return acceptErr == nil
	})
	dispatch(0)
	return cmp.Or(readErr, acceptErr)
}
