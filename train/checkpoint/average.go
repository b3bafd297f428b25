package checkpoint

import (
	"bytes"
	"errors"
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
			tensors = append(tensors, safetensors.Tensor{Info: info, Write: func(w io.Writer) error {
				mask, err := latest.Weights.Reader(info.Name)
				if err == nil {
					_, err = io.Copy(w, mask)
				}
				return err
			}})
		case !archive.Reserved(info.Name):
			info.DType, info.Size = safetensors.F32, 0 // whatever another tool may have stored the weights as
			tensors = append(tensors, safetensors.Tensor{Info: info, Write: func(w io.Writer) error {
				return writeMean(w, info, models, latest)
			}})
		}
	}
	model := archive.Model{Kind: latest.Kind, Config: latest.Config, Step: latest.Step}
	return archive.Write(w, archive.Header{Model: model, Tokenizer: latest.Tokenizer}, tensors)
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
	kept, err := latest.mask(info)
	if err != nil {
		return err
	}
	for i, sum := range sums {
		if mean[i] = 0; kept(i) {
			mean[i] = float32(sum / float64(len(models)))
		}
	}
	_, err = w.Write(element.Bytes(mean))
	return err
}

// mask returns whether each weight of a tensor is kept, by its flat index.
func (m *Model) mask(weights safetensors.Info) (func(index int) bool, error) {
	mask, masked := m.Weights.Lookup(nn.MaskPrefix + weights.Name)
	if !masked {
		return func(int) bool { return true }, nil
	}
	if len(weights.Shape) != 2 || !slices.Equal(mask.Shape, []int{weights.Shape[0], (weights.Shape[1] + 7) / 8}) {
		return nil, fault.Input("%s: the mask of %q has the shape %v, which does not suit %v", m.Path, weights.Name, mask.Shape, weights.Shape)
	}
	bits, err := m.Weights.Bytes(mask.Name)
	return func(index int) bool {
		row, column := index/weights.Shape[1], index%weights.Shape[1]
		return bits[row*mask.Shape[1]+column/8]>>(column%8)&1 == 1
	}, err
}
