package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/nn/gpt"
	"github.com/espalier/espalier/train/checkpoint"
	"github.com/espalier/espalier/train/huggingface"
	"github.com/espalier/espalier/train/tokenizer"
)

// A languageModel is a trained one that the user named: a saved model, or one of Hugging Face's.
type languageModel struct {
	name       string
	config     gpt.Config
	tokenizer  *tokenizer.Tokenizer
	pretrained *huggingface.Model // nil for a saved model
}

// namesLanguageModel is false for what cannot be opened, and makes no request.
func namesLanguageModel(name string) bool {
	if huggingface.Names(name) {
		return true
	}
	_, err := findSavedLanguageModel(name)
	return err == nil
}

// findLanguageModel reads a model's config and tokenizer, but downloads no weights.
func findLanguageModel(cmd *cobra.Command, name string) (*languageModel, error) {
	if found, err := findSavedLanguageModel(name); err == nil || !huggingface.Names(name) {
		if errors.Is(err, fs.ErrNotExist) && !strings.Contains(name, "/") {
			err = fmt.Errorf("%w; a model on the hub goes by its whole name, such as distilbert/distilgpt2", err)
		}
		return found, err
	}
	model, err := huggingface.Open(context.Background(), name, huggingface.Options{OnNotice: func(text string) { note(cmd, "%s", text) }})
	if err != nil {
		return nil, err
	}
	return &languageModel{name, model.Config, model.Tokenizer, model}, nil
}

func findSavedLanguageModel(path string) (_ *languageModel, err error) {
	saved, err := checkpoint.OpenModel(path)
	if err != nil {
		return nil, err
	}
	defer closeInto(&err, saved)
	found := &languageModel{name: path}
	if found.config, found.tokenizer, err = huggingface.Describe(saved); err != nil {
		return nil, err
	}
	return found, nil
}

// weights returns the path of the model as a saved one.
func (m *languageModel) weights() (string, error) {
	if m.pretrained == nil {
		return m.name, nil
	}
	// Ctrl-C must not leave part of a download behind.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	path, err := m.pretrained.Convert(ctx)
	return path, cmp.Or(err, ctx.Err())
}

// open opens the model's weights. The caller must close the result.
func (m *languageModel) open(cmd *cobra.Command) (*checkpoint.Model, error) {
	path, err := m.weights()
	if err != nil {
		return nil, err
	}
	saved, err := checkpoint.OpenModel(path)
	if err == nil {
		noteWarnings(cmd, saved)
	}
	return saved, err
}

func (m *languageModel) checkWindow(tokens int) error {
	if tokens > m.config.Context {
		return fault.Input("the context is %d tokens, but %s has only %d positions: lower --context", tokens, m.name, m.config.Context)
	}
	return nil
}
