package main

import (
	"encoding/json"
	"errors"

	"github.com/spf13/cobra"

	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/nn/transformer"
	"github.com/espalier/espalier/train/checkpoint"
	"github.com/espalier/espalier/train/tokenizer"
)

// A savedTransformer is a translation model that is open for reading.
type savedTransformer struct {
	*checkpoint.Model
	config    transformer.Config
	tokenizer *tokenizer.Tokenizer
}

func openTransformer(path string) (*savedTransformer, error) {
	model, err := checkpoint.OpenModel(path)
	if err != nil {
		return nil, err
	}
	saved := &savedTransformer{Model: model}
	if err := saved.parse(); err != nil {
		return nil, errors.Join(fault.Input("%s: %w", model.Path, err), model.Close())
	}
	return saved, nil
}

func (s *savedTransformer) parse() (err error) {
	if kind, _ := transformer.New(transformer.Micro(tokenizer.MinSize)).Describe(); s.Kind != kind || s.Tokenizer == nil {
		return errors.New("it is not a transformer with a tokenizer, as `espalier train` saves")
	}
	if err := json.Unmarshal(s.Config, &s.config); err != nil {
		return err
	}
	if s.tokenizer, err = tokenizer.Parse(s.Tokenizer); err != nil {
		return err
	}
	if s.tokenizer.Size() > s.config.Vocab {
		return fault.Input("its tokenizer has %d tokens, but the model only %d", s.tokenizer.Size(), s.config.Vocab)
	}
	return s.config.Check()
}

func noteWarnings(cmd *cobra.Command, model *checkpoint.Model) {
	for _, warning := range model.Warnings {
		note(cmd, "warning: %s; using %s", warning, model.Path)
	}
}
