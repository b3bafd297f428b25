package checkpoint

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"

	"github.com/espalier/espalier/internal/archive"
	"github.com/espalier/espalier/internal/element"
	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/nn"
	"github.com/espalier/espalier/nn/safetensors"
)

// Average writes the [Mean] of models.
func Average(w io.Writer, models ...*Model) error {
	mean, err := Mean(models...)
	if err != nil {
		return err
	}
	return Write(w, mean)
}

// Mean returns a model whose weights are the mean of the models', in which a pruned weight counts as zero. It has
// the masks of the one that was trained longest: the last, among equals. Its weights are computed as they are
// read, so the models must stay open.
func Mean(models ...*Model) (*Model, error) {
	if len(models) == 0 {
		return nil, errors.New("there are no models to average")
	}
	latest := models[0]
	for _, m := range models {
		if m.Kind != latest.Kind || !bytes.Equal(m.Config, latest.Config) ||
			!bytes.Equal(m.Files[archive.TokenizerFile], latest.Files[archive.TokenizerFile]) {
			return nil, fault.Input("%s and %s differ in config or tokenizer, so their weights cannot be averaged", latest.Path, m.Path)
		}
		if m.Step >= latest.Step {
			latest = m
		}
	}
	var tensors []safetensors.Tensor
	for _, info := range latest.Weights.Tensors() {
		switch {
		case archive.Reserved(info.Name) && !strings.HasPrefix(info.Name, nn.MaskPrefix):
		case !info.DType.IsFloat():
			tensors = append(tensors, latest.Weights.Stored(info.Name))
		default:
			for _, m := range models {
				if other, _ := m.Weights.Lookup(info.Name); !slices.Equal(other.Shape, info.Shape) || !other.DType.IsFloat() {
					return nil, fault.Input("%s has no tensor %q of shape %v, as %s has", m.Path, info.Name, info.Shape, latest.Path)
				}
			}
			info.DType, info.Size = safetensors.F32, 0
			tensors = append(tensors, safetensors.Tensor{Info: info, Write: func(w io.Writer) error {
				return writeMean(w, info, models, latest)
			}})
		}
	}
	mean := *latest
	mean.Exported, mean.Warnings = nil, nil
	var err error
	mean.Weights, err = latest.Weights.Derive(tensors)
	return &mean, err
}

// writeMean reads the models' tensors side by side, a row at a time.
func writeMean(w io.Writer, info safetensors.Info, models []*Model, latest *Model) error {
	mask, err := archive.ReadMask(latest.Weights, info)
	if err != nil {
		return fmt.Errorf("%s: %w", latest.Path, err)
	}
	var readers []func() ([]byte, error, bool)
	for _, m := range models {
		widened, err := m.Weights.Derive([]safetensors.Tensor{archive.Converted(m.Weights, info.Name, safetensors.F32)})
		if err != nil {
			return err
		}
		next, stop := iter.Pull2(widened.Rows(info.Name))
		defer stop()
		readers = append(readers, next)
	}
	rows, cols := info.Matrix()
	sums, mean := make([]float64, cols), make([]float32, cols)
	for r := range rows {
		clear(sums)
		for _, next := range readers {
			row, err, _ := next()
			if err != nil {
				return err
			}
			for c, value := range element.View[float32](row) {
				sums[c] += float64(value)
			}
		}
		for c, sum := range sums {
			mean[c] = 0
			if mask == nil || mask.Row(r).Has(c) {
				mean[c] = float32(sum / float64(len(models)))
			}
		}
		if _, err := w.Write(element.Bytes(mean)); err != nil {
			return err
		}
	}
	return nil
}
