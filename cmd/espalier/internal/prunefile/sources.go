package prunefile

import (
	"errors"
	"slices"

	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/nn"
	"github.com/espalier/espalier/nn/safetensors"
	"github.com/espalier/espalier/prune"
)

// Scores supplies each matrix with the tensor of its name in the file at path.
func Scores(path string) (prune.Source[float32], error) {
	return source(path, func(file *safetensors.File, p *nn.Parameter) ([]float32, error) {
		info, found := file.Lookup(p.Name())
		if !found {
			return nil, fault.Input("%s has no tensor of that name", path)
		}
		if err := checkShape(path, info, p); err != nil {
			return nil, err
		}
		return file.Float32s(p.Name())
	})
}

// Masks supplies each matrix with the first of these that the file at path has: a mask as espalier saves
// it, a NAME_mask as PyTorch does, or a tensor of the matrix's own name. Zeros stand for pruned weights.
func Masks(path string) (prune.Source[bool], error) {
	return source(path, func(file *safetensors.File, p *nn.Parameter) ([]bool, error) {
		if _, found := file.Lookup(nn.MaskPrefix + p.Name()); found {
			return readPackedMask(path, file, p)
		}
		for _, name := range []string{p.Name() + "_mask", p.Name()} {
			if info, found := file.Lookup(name); found {
				if err := checkShape(path, info, p); err != nil {
					return nil, err
				}
				return readNonZero(path, file, info)
			}
		}
		return nil, nil
	})
}

// source opens the file anew for each matrix, so that nothing has to be closed when a run ends.
func source[T float32 | bool](path string, read func(*safetensors.File, *nn.Parameter) ([]T, error)) (prune.Source[T], error) {
	if path == "" {
		return prune.Source[T]{}, nil
	}
	file, err := Open(path)
	if err != nil {
		return prune.Source[T]{}, err
	}
	return prune.Source[T]{Name: path, Read: func(p *nn.Parameter) ([]T, error) {
		file, err := Open(path)
		if err != nil {
			return nil, err
		}
		values, err := read(file.Weights, p)
		return values, errors.Join(err, file.Close())
	}}, file.Close()
}

// asMatrix keeps the first dimension as rows, and lays the others end to end.
func asMatrix(info safetensors.Info) []int {
	if len(info.Shape) == 0 || info.Shape[0] == 0 {
		return nil
	}
	return []int{info.Shape[0], int(info.Elements() / int64(info.Shape[0]))}
}

func checkShape(path string, info safetensors.Info, p *nn.Parameter) error {
	if !slices.Equal(asMatrix(info), p.Shape()) {
		return fault.Input("%s: %q has the shape %v, but the weights are %v", path, info.Name, info.Shape, p.Shape())
	}
	return nil
}

func readNonZero(path string, file *safetensors.File, info safetensors.Info) ([]bool, error) {
	size := int(info.Size / info.Elements())
	if size == 0 {
		return nil, fault.Input("%s: %q is %s, which cannot be read as a mask", path, info.Name, info.DType)
	}
	data, err := file.Bytes(info.Name)
	if err != nil {
		return nil, err
	}
	signed := info.DType[0] == 'F' || info.DType == safetensors.BF16
	kept := make([]bool, 0, info.Elements())
	for value := range slices.Chunk(data, size) {
		if signed {
			value[size-1] &^= 0x80 // −0 is zero
		}
		kept = append(kept, slices.Max(value) != 0)
	}
	return kept, nil
}

func readPackedMask(path string, file *safetensors.File, p *nn.Parameter) ([]bool, error) {
	rows, cols := p.Shape()[0], p.Shape()[1]
	info, _ := file.Lookup(nn.MaskPrefix + p.Name())
	if want := []int{rows, (cols + 7) / 8}; info.DType != safetensors.U8 || !slices.Equal(info.Shape, want) {
		return nil, fault.Input("%s: %q is %s %v, but a mask for %v is U8 %v", path, info.Name, info.DType, info.Shape, p.Shape(), want)
	}
	data, err := file.Bytes(info.Name)
	if err != nil {
		return nil, err
	}
	kept := make([]bool, 0, p.Size())
	for row := range slices.Chunk(data, info.Shape[1]) {
		for c := range cols {
			kept = append(kept, row[c/8]>>(c%8)&1 == 1)
		}
	}
	return kept, nil
}
