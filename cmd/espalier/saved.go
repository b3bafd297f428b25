package main

import (
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/espalier/espalier/cmd/espalier/internal/runlog"
	"github.com/espalier/espalier/cmd/espalier/internal/whole"
	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/nn/gpt"
	"github.com/espalier/espalier/nn/safetensors"
	"github.com/espalier/espalier/nn/transformer"
	"github.com/espalier/espalier/train/checkpoint"
	"github.com/espalier/espalier/train/tokenizer"
	"github.com/espalier/espalier/translate"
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
	if model.Kind == gpt.Kind {
		refusal := fault.Input("%s is a language model, and does not translate: `espalier generate` and `espalier eval` read it", model.Path)
		return nil, errors.Join(refusal, model.Close())
	}
	saved := &savedTransformer{Model: model}
	if saved.config, saved.tokenizer, err = translate.Describe(model); err != nil {
		return nil, errors.Join(err, model.Close())
	}
	return saved, nil
}

func noteWarnings(cmd *cobra.Command, model *checkpoint.Model) {
	for _, warning := range model.Warnings {
		note(cmd, "warning: %s; using %s", warning, model.Path)
	}
}

// writeModel writes a file that is made of other models, and returns its size. It will not replace one of
// those, nor a file that a run needs.
func writeModel(path string, write func(io.Writer) error, sources ...*checkpoint.Model) (int64, error) {
	if err := checkOutput("the output", path, "safetensors"); err != nil {
		return 0, err
	}
	if old, err := os.Stat(path); err == nil {
		for _, source := range sources {
			if info, err := os.Stat(source.Path); err == nil && os.SameFile(old, info) {
				return 0, fault.Input("%s is being read, and would be lost: give another name for the output", path)
			}
		}
		if belongsToRun(path) {
			return 0, fault.Input("%s is a run's model or checkpoint, and would be lost: give another name for the output", path)
		}
	}
	if err := whole.Write(path, write); err != nil {
		return 0, err
	}
	written, err := os.Stat(path)
	if err != nil {
		return 0, err
	}
	return written.Size(), nil
}

func belongsToRun(path string) bool {
	if _, err := os.Stat(filepath.Join(filepath.Dir(path), runlog.Name)); err == nil && filepath.Base(path) == "model.safetensors" {
		return true
	}
	file, err := safetensors.Open(path)
	if err != nil {
		return false
	}
	_ = file.Close() // It was only read.
	return file.Metadata()["espalier.run"] != ""
}
