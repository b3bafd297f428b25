package main

import (
	"errors"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/espalier/espalier/cmd/espalier/internal/option"
	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/train/data"
	"github.com/espalier/espalier/train/tokenizer"
)

// whitespace is the value of --tokenizer that is not a file.
const whitespace = "whitespace"

// corpusFiles name parallel text: two aligned files, or one with both sides.
type corpusFiles struct {
	prefix               string // of the flags' names
	source, target, both string
}

func (f *corpusFiles) register(flags *pflag.FlagSet, prefix, purpose string) {
	f.prefix = prefix
	flags.StringVar(&f.source, prefix+"src", "", "the `FILE` of source sentences for "+purpose+", one on each line")
	flags.StringVar(&f.target, prefix+"tgt", "", "the `FILE` of their translations")
	flags.StringVar(&f.both, prefix+"corpus", "", "or one `FILE` with both, as TSV or JSON Lines")
}

func (f *corpusFiles) given() bool { return f.source != "" || f.target != "" || f.both != "" }

// check finds what it can without reading, so that no typing error waits for a long load.
func (f *corpusFiles) check() error {
	switch {
	case f.both != "" && (f.source != "" || f.target != ""):
		return fault.Input("give --%[1]scorpus, or --%[1]ssrc with --%[1]stgt, but not both", f.prefix)
	case f.source == "" && f.target != "":
		return fault.Input("--%[1]stgt needs --%[1]ssrc", f.prefix)
	case f.source != "" && f.target == "":
		return fault.Input("--%[1]ssrc needs --%[1]stgt; for one file with both sides, use --%[1]scorpus", f.prefix)
	}
	for _, file := range [][2]string{{"src", f.source}, {"tgt", f.target}, {"corpus", f.both}} {
		if _, err := os.Stat(file[1]); file[1] != "" && err != nil {
			return fault.Input("--%s%s %s: %w", f.prefix, file[0], file[1], errors.Unwrap(err))
		}
	}
	return nil
}

func (f *corpusFiles) load(options data.Options) (*data.Corpus, error) {
	if f.both != "" {
		return data.LoadFile(f.both, options)
	}
	return data.LoadParallel(f.source, f.target, options)
}

// corpusFlags say what text a run reads, and how.
type corpusFlags struct {
	training, validation corpusFiles
	tokenizer            string
	options              data.Options
}

func (c *corpusFlags) register(flags *pflag.FlagSet) {
	c.training.register(flags, "", "training")
	c.validation.register(flags, "valid-", "validation")
	flags.StringVar(&c.options.SourceField, "src-field", "", "the source's `FIELD` in --corpus: a key, a heading or a column from 1")
	flags.StringVar(&c.options.TargetField, "tgt-field", "", "the target's `FIELD` in --corpus")
	flags.Var(option.Count(&c.options.Vocab, tokenizer.MinSize), "vocab", "the most tokens to learn (default: the preset's)")
	flags.StringVar(&c.tokenizer, "tokenizer", "",
		"a tokenizer.json `FILE`, or \"whitespace\" for text that is already in pieces (default: learn BPE)")
	c.options.MaxLength = data.DefaultMaxLength
	flags.Var(option.Count(&c.options.MaxLength, 1), "max-length", "the most tokens in a sentence")
	flags.Var(option.Choice(&c.options.Long, data.Skip, data.Truncate, data.Fail), "long", "what to do with a longer one")
	flags.StringVar(&c.options.CacheDir, "cache-dir", "", "the `DIR` for tokenised text (default: the user's cache)")
}

// check also reads the tokenizer, if one is named.
func (c *corpusFlags) check() (err error) {
	if err := errors.Join(c.training.check(), c.validation.check()); err != nil {
		return err
	}
	if (c.options.SourceField != "" || c.options.TargetField != "") && c.training.both == "" && c.validation.both == "" {
		return fault.Input("--src-field and --tgt-field apply only to --corpus and --valid-corpus")
	}
	if c.options.Whitespace = c.tokenizer == whitespace; c.tokenizer == "" || c.options.Whitespace {
		return nil
	}
	if c.options.Tokenizer, err = tokenizer.Load(c.tokenizer); err != nil {
		return fault.Input("--tokenizer takes a tokenizer.json or %q: %w", whitespace, err)
	}
	return nil
}

// require refuses a run that has no text to train on.
func (c *corpusFlags) require() error {
	if !c.training.given() {
		return fault.Input("there is no corpus: give --src with --tgt, or --corpus")
	}
	return nil
}

// corpora are a run's text.
type corpora struct {
	training   *data.Corpus
	validation *data.Corpus // optional
}

func (c *corpusFlags) load(cmd *cobra.Command) (loaded corpora, err error) {
	if loaded.training, err = c.training.load(c.options); err != nil {
		return corpora{}, err
	}
	note(cmd, "corpus: %s", loaded.training.Report())
	if !c.validation.given() {
		return loaded, nil
	}
	options := c.options
	options.Tokenizer = loaded.training.Tokenizer()
	if loaded.validation, err = c.validation.load(options); err != nil {
		return corpora{}, errors.Join(err, loaded.training.Close())
	}
	note(cmd, "validation: %s", loaded.validation.Report())
	return loaded, nil
}

func (c corpora) Close() error {
	if c.validation == nil {
		return c.training.Close()
	}
	return errors.Join(c.training.Close(), c.validation.Close())
}
