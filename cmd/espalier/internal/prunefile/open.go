package prunefile

import (
	"io"

	"github.com/espalier/espalier/nn/safetensors"
	"github.com/espalier/espalier/train/checkpoint"
)

// Open opens any safetensors file. An export is expanded, so that its matrices have their shapes and masks.
// Of any other file, only the Path and the Weights are set.
func Open(path string) (*checkpoint.Model, error) {
	file, err := safetensors.Open(path)
	if err != nil {
		return nil, err
	}
	if file.Metadata()["espalier.export"] == "" {
		return &checkpoint.Model{Path: path, Weights: file}, nil
	}
	if err := file.Close(); err != nil {
		return nil, err
	}
	return checkpoint.OpenModel(path)
}

// writeLike writes tensors in the format of a file that [Open] has opened.
func writeLike(w io.Writer, model *checkpoint.Model, tensors []safetensors.Tensor) (err error) {
	if model.Exported == nil {
		return safetensors.Write(w, model.Weights.Metadata(), tensors)
	}
	changed := *model
	if changed.Weights, err = model.Weights.Derive(tensors); err != nil {
		return err
	}
	return checkpoint.Export(w, &changed, *model.Exported)
}
