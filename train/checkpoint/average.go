package checkpoint

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/espalier/espalier/internal/element"
	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/nn"
	"github.com/espalier/espalier/nn/safetensors"
	"github.com/espalier/espalier/train/internal/archive"
)

// Average writes a model whose weights are the mean of the models', in which a pruned weight counts as
// zero. It has the masks of the one that was trained longest: the last, among equals.
func Average(w io.Writer, models ...*Model) error {
	if len(models) == 0 {
		return errors.New("there are no models to average")
	}
	latest := models[0]
	for _, m := range models {
		if m.Kind != latest.Kind || !bytes.Equal(m.Config, latest.Config) || !bytes.Equal(m.Tokenizer, latest.Tokenizer) {
			return fault.Input("%s and %s differ in config or tokenizer, so their weights cannot be averaged", latest.Path, m.Path)
		}
		if m.Step >= latest.Step {
			latest = m
		}
	}
	var tensors []safetensors.Tensor
	for _, info := range latest.Weights.Tensors() {
		switch {
		case strings.HasPrefix(info.Name, nn.MaskPrefix):
			tensors = append(tensors, latest.Weights.Stored(info.Name))
		case !archive.Reserved(info.Name):
			info.DType, info.Size = safetensors.F32, 0 // whatever another tool may have stored the weights as
			tensors = append(tensors, safetensors.Tensor{Info: info, Write: func(w io.Writer) error {
				return writeMean(w, info, models, latest)
			}})
		}
	}
	return archive.Write(w, latest.header(), tensors)
}

func writeMean(w io.Writer, info safetensors.Info, models []*Model, latest *Model) error {
	sums := make([]float64, info.Elements())
	var mean []float32
	for _, m := range models {
		if other, _ := m.Weights.Lookup(info.Name); !slices.Equal(other.Shape, info.Shape) {
			return fault.Input("%s has no tensor %q of shape %v, as %s has", m.Path, info.Name, info.Shape, latest.Path)
		}
		values, err := m.Weights.Float32s(info.Name)
		if err != nil {
			return err
		}
		for i, value := range values {
			sums[i] += float64(value)
		}
		mean = values
	}
	mask, err := archive.ReadMask(latest.Weights, info.Name, info.Shape)
	if err != nil {
		return fmt.Errorf("%s: %w", latest.Path, err)
	}
	for i, sum := range sums {
		mean[i] = float32(sum / float64(len(models)))
	}
	_, err = w.Write(element.Bytes(mask.Applied(mean)))
	return err
}
