package archive

import (
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/espalier/espalier/nn"
	"github.com/espalier/espalier/nn/safetensors"
)

// mostTokenizerBytes is what a header may hold, and so all that an export can have been given.
const mostTokenizerBytes = 100_000_000

// expand checks an export, and makes its tensors appear as those of a saved model.
func (f *File) expand(described string) error {
	var m manifest
	// A newer manifest may differ in anything but its version.
	switch err := json.Unmarshal([]byte(described), &m); {
	case m.Version > exportVersion:
		return fmt.Errorf("it is an export of version %d, and this release reads up to %d; %w", m.Version, exportVersion, ErrNewer)
	case err != nil || m.Version < 1 || !slices.Contains([]Layout{Packed, Dense, Pairs}, m.Layout):
		return errors.New("it is an export whose manifest is damaged")
	}
	f.Export = &m.Encoding
	if err := f.inflateTokenizer(); err != nil {
		return fmt.Errorf("its tokenizer is damaged: %w", err)
	}
	var weights, masks []safetensors.Tensor
	for _, info := range f.Tensors() {
		if paired, isMask := strings.CutSuffix(info.Name, maskSuffix); Reserved(info.Name) || isMask && slices.Contains(m.Pairs, paired) {
			continue
		}
		tensor, mask, err := m.expand(f.File, info)
		if err != nil {
			return fmt.Errorf("it is damaged: %w", err)
		}
		if weights = append(weights, tensor); mask != nil {
			masks = append(masks, computed(maskInfo(tensor.Name, tensor.Shape), func() ([]byte, error) {
				read, err := mask()
				if err != nil {
					return nil, err
				}
				return read.bits, nil
			}))
		}
	}
	expanded, err := f.Derive(append(weights, masks...))
	if err == nil {
		f.File = expanded
	}
	return err
}

func (f *File) inflateTokenizer() error {
	if _, found := f.Lookup(tokenizerName); !found {
		return nil
	}
	compressed, err := f.Reader(tokenizerName)
	if err != nil {
		return err
	}
	reader, err := gzip.NewReader(compressed)
	if err != nil {
		return err
	}
	if f.Tokenizer, err = io.ReadAll(io.LimitReader(reader, mostTokenizerBytes+1)); len(f.Tokenizer) > mostTokenizerBytes {
		return fmt.Errorf("it has more than %d bytes", mostTokenizerBytes)
	}
	return err
}

// A maskReader reads a mask when it is needed.
type maskReader func() (*Mask, error)

// expand returns the weights that a stored tensor stands for and, if they are a matrix, their mask.
func (m *manifest) expand(file *safetensors.File, info safetensors.Info) (safetensors.Tensor, maskReader, error) {
	paired, isOriginal := strings.CutSuffix(info.Name, originalSuffix)
	switch shape, packed := m.Packed[info.Name]; {
	case packed:
		return expandPacked(file, info, shape[:])
	case !isMatrix(info):
		return file.Stored(info.Name), nil, nil
	case isOriginal && slices.Contains(m.Pairs, paired):
		return expandPair(file, info, paired)
	case slices.Contains(m.Dense, info.Name):
		return file.Stored(info.Name), nonZero(file, info), nil
	}
	return file.Stored(info.Name), func() (*Mask, error) { return newMask(info.Shape, func(int) bool { return true }), nil }, nil
}

func expandPacked(file *safetensors.File, kept safetensors.Info, shape []int) (none safetensors.Tensor, _ maskReader, _ error) {
	read := func() (*Mask, error) {
		mask, err := ReadMask(file, kept.Name, shape)
		switch {
		case err != nil:
			return nil, err
		case mask == nil || floatBytes[kept.DType] == 0:
			return nil, fmt.Errorf("%q must be floats, with a mask in %q", kept.Name, nn.MaskPrefix+kept.Name)
		case int64(mask.count()) != kept.Elements():
			return nil, fmt.Errorf("the mask of %q keeps %d weights, but %d are stored", kept.Name, mask.count(), kept.Elements())
		}
		return mask, nil
	}
	if _, err := read(); err != nil {
		return none, nil, err
	}
	return placed(file, kept, kept.Name, shape, read, true), read, nil
}

func expandPair(file *safetensors.File, original safetensors.Info, name string) (none safetensors.Tensor, _ maskReader, _ error) {
	ones, _ := file.Lookup(name + maskSuffix)
	if !isMatrix(ones) || !slices.Equal(ones.Shape, original.Shape) {
		return none, nil, fmt.Errorf("%q has no %q of floats in the shape %v", original.Name, name+maskSuffix, original.Shape)
	}
	read := nonZero(file, ones)
	return placed(file, original, name, original.Shape, read, false), read, nil
}

// placed is a matrix of zeros, with stored values where its mask is set. Those lie end to end if they are
// packed, and otherwise in their own places. Moving bytes keeps every bit, whatever the type.
func placed(file *safetensors.File, stored safetensors.Info, name string, shape []int, read maskReader, packed bool) safetensors.Tensor {
	return computed(safetensors.Info{Name: name, DType: stored.DType, Shape: shape}, func() ([]byte, error) {
		values, valuesErr := file.Bytes(stored.Name)
		mask, maskErr := read()
		if err := errors.Join(valuesErr, maskErr); err != nil {
			return nil, err
		}
		size, next := floatBytes[stored.DType], 0
		matrix := make([]byte, shape[0]*shape[1]*size)
		for index := range mask.Kept {
			if !packed {
				next = index
			}
			copy(matrix[index*size:][:size], values[next*size:])
			next++
		}
		return matrix, nil
	})
}

func nonZero(file *safetensors.File, info safetensors.Info) maskReader {
	return func() (*Mask, error) {
		values, err := file.Float32s(info.Name)
		if err != nil {
			return nil, err
		}
		return newMask(info.Shape, func(index int) bool { return values[index] != 0 }), nil
	}
}
