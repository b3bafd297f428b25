package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/nn/decode"
	"github.com/espalier/espalier/train/bleu"
	"github.com/espalier/espalier/train/checkpoint"
	"github.com/espalier/espalier/train/data"
	"github.com/espalier/espalier/train/tokenizer"
)

// A testSet is sentences and their reference translations.
type testSet struct{ sources, references []string }

func readTestSet(files pair) (t testSet, err error) {
	if t.sources, err = data.ReadLines(files.source); err != nil {
		return t, err
	}
	if t.references, err = data.ReadLines(files.target); err != nil {
		return t, err
	}
	if len(t.sources) != len(t.references) || len(t.sources) == 0 {
		return t, fmt.Errorf("%s has %d lines and %s has %d, but a test set needs the same number, and at least one",
			files.source, len(t.sources), files.target, len(t.references))
	}
	return t, nil
}

// score translates with the run's saved model, leaves the translations beside it, and prints their BLEU.
func (t testSet) score(ctx context.Context, out io.Writer, dev kernels.Device, m *model, words *tokenizer.Tokenizer, s settings) (err error) {
	saved, err := checkpoint.OpenModel(s.dir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, saved.Close()) }()
	translator, err := decode.New(dev, m, saved.Weights, decode.Options{Beam: s.beam, LengthPenalty: 0.6})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, translator.Close()) }()

	sources := make([][]int32, len(t.sources))
	for i, text := range t.sources {
		sources[i] = words.Encode(text)
	}
	outputs, err := translator.Translate(ctx, sources)
	if err != nil {
		return err
	}
	translations := make([]string, len(outputs))
	for i, tokens := range outputs {
		// A model can write any byte, and a line end among them would shift every later line.
		translations[i] = strings.Join(strings.Fields(words.Decode(tokens)), " ")
	}
	text := strings.Join(translations, "\n") + "\n"
	if err := os.WriteFile(filepath.Join(s.dir, "translations.txt"), []byte(text), 0o600); err != nil {
		return err
	}
	result, err := bleu.Corpus(translations, t.references)
	if err == nil {
		_, err = fmt.Fprintf(out, "%s\n%s\nBLEU %.2f\n", t.sources[0], translations[0], result.BLEU)
	}
	return err
}
