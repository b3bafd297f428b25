package archive

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/json"
	"errors"
	"io"
	"slices"

	"github.com/espalier/espalier/internal/element"
	"github.com/espalier/espalier/nn/safetensors"
)

// exportVersion is the format of exports that this release writes, and the newest that it reads.
const exportVersion = 1

const (
	// keyExport is the metadata key that marks an export, and holds its manifest.
	keyExport = "espalier.export"

	tokenizerName  = "state/tokenizer.json.gz"
	originalSuffix = "_orig"
	maskSuffix     = "_mask"
)

// A Layout is how an export stores its matrices. A single matrix has one too.
type Layout string

// The layouts.
const (
	Packed Layout = "packed" // a bit mask, and the kept values end to end
	Dense  Layout = "dense"  // every value; those that are zero are pruned
	Pairs  Layout = "pairs"  // every value, and a mask of ones and zeros, as torch.nn.utils.prune has them
)

// An Encoding is how an export stores its weights.
type Encoding struct {
	Layout Layout            `json:"layout"`
	DType  safetensors.DType `json:"dtype"` // of the matrices: F32 or BF16
}

// A manifest describes an export. A matrix that it does not list is stored whole, and has nothing pruned.
type manifest struct {
	Version int `json:"version"`
	Encoding
	Packed map[string][2]int `json:"packed,omitempty"` // with their shapes
	Dense  []string          `json:"dense,omitempty"`
	Pairs  []string          `json:"pairs,omitempty"`
}

// An exporter collects the tensors of an export. They are read from the source again as they are
// written, so only one is in memory at a time.
type exporter struct {
	source *safetensors.File
	manifest
	tensors []safetensors.Tensor
}

// WriteExport streams the weights and masks of a model or checkpoint to w, as an export.
func WriteExport(w io.Writer, header Header, source *safetensors.File, encoding Encoding) error {
	e := &exporter{source: source, manifest: manifest{Version: exportVersion, Encoding: encoding, Packed: map[string][2]int{}}}
	for _, info := range source.Tensors() {
		switch {
		case Reserved(info.Name):
		case isMatrix(info):
			if err := e.addMatrix(info); err != nil {
				return err
			}
		default:
			e.tensors = append(e.tensors, source.Stored(info.Name))
		}
	}
	model, modelErr := json.Marshal(header.Model)
	described, manifestErr := json.Marshal(e.manifest)
	if err := errors.Join(modelErr, manifestErr); err != nil {
		return err
	}
	metadata := map[string]string{keyModel: string(model), keyExport: string(described)}
	if encoding.Layout != Packed {
		metadata["format"] = "pt" // Hugging Face's loaders ask for it.
	}
	if err := e.addTokenizer(header.Tokenizer, metadata); err != nil {
		return err
	}
	// With the widest types first, every tensor is aligned.
	slices.SortStableFunc(e.tensors, func(a, b safetensors.Tensor) int { return cmp.Compare(floatBytes[b.DType], floatBytes[a.DType]) })
	return safetensors.Write(w, metadata, e.tensors)
}

var floatBytes = map[safetensors.DType]int{safetensors.F64: 8, safetensors.F32: 4, safetensors.F16: 2, safetensors.BF16: 2}

func isMatrix(info safetensors.Info) bool { return len(info.Shape) == 2 && floatBytes[info.DType] > 0 }

// addTokenizer keeps the tokenizer out of the tensors of a file for PyTorch, which takes each for a parameter.
func (e *exporter) addTokenizer(text []byte, metadata map[string]string) error {
	if text == nil {
		return nil
	}
	if e.Layout != Packed {
		metadata[keyTokenizer] = string(text)
		return nil
	}
	var compressed bytes.Buffer
	writer, err := gzip.NewWriterLevel(&compressed, gzip.BestCompression)
	if err != nil {
		return err
	}
	_, err = writer.Write(text)
	if err = errors.Join(err, writer.Close()); err != nil {
		return err
	}
	info := safetensors.Info{Name: tokenizerName, DType: safetensors.U8, Shape: []int{compressed.Len()}}
	e.tensors = append(e.tensors, computed(info, func() ([]byte, error) { return compressed.Bytes(), nil }))
	return nil
}

func (e *exporter) addMatrix(info safetensors.Info) error {
	name, elements := info.Name, int(info.Elements())
	values, mask, err := e.read(info)
	if err != nil {
		return err
	}
	kept, keptZero := 0, false
	for index := range mask.Kept {
		kept, keptZero = kept+1, keptZero || values[index] == 0
	}
	// What the mask and its words in the header cost, the pruned weights must save.
	const headerBytes = 100
	worthPacking := (elements-kept)*floatBytes[e.DType] > len(mask.bits)+headerBytes+len(name)
	whole := func(values []float32, _ *Mask) []float32 { return values }

	switch {
	case e.Layout == Pairs:
		e.Pairs = append(e.Pairs, name)
		e.add(info, name+originalSuffix, info.Shape, whole)
		e.add(info, name+maskSuffix, info.Shape, func(values []float32, mask *Mask) []float32 {
			return mask.Applied(slices.Repeat([]float32{1}, len(values)))
		})
	case kept == elements:
		e.add(info, name, info.Shape, whole)
	case e.Layout == Dense || !worthPacking && !keptZero:
		e.Dense = append(e.Dense, name)
		e.add(info, name, info.Shape, whole)
	default:
		e.Packed[name] = [2]int(info.Shape)
		e.tensors = append(e.tensors, e.source.Stored(maskInfo(name, info.Shape).Name))
		e.add(info, name, []int{kept}, func(values []float32, mask *Mask) []float32 {
			packed := values[:0]
			for index := range mask.Kept {
				packed = append(packed, values[index])
			}
			return packed
		})
	}
	return nil
}

// read returns a matrix as the export's type will hold it, with zeros for whatever lies under its mask.
func (e *exporter) read(info safetensors.Info) ([]float32, *Mask, error) {
	values, valuesErr := e.source.Float32s(info.Name)
	mask, maskErr := ReadMask(e.source, info.Name, info.Shape)
	if err := errors.Join(valuesErr, maskErr); err != nil {
		return nil, nil, err
	}
	if mask == nil {
		mask = newMask(info.Shape, func(int) bool { return true })
	}
	if e.DType == safetensors.BF16 {
		for i, value := range values {
			values[i] = element.FromBFloat16(element.ToBFloat16(value))
		}
	}
	return mask.Applied(values), mask, nil
}

// add lists a tensor that is made of a matrix and its mask.
func (e *exporter) add(matrix safetensors.Info, name string, shape []int, convert func([]float32, *Mask) []float32) {
	e.tensors = append(e.tensors, computed(safetensors.Info{Name: name, DType: e.DType, Shape: shape}, func() ([]byte, error) {
		values, mask, err := e.read(matrix)
		if err != nil {
			return nil, err
		}
		if values = convert(values, mask); e.DType == safetensors.F32 {
			return element.Bytes(values), nil
		}
		return element.BFloat16Bytes(values), nil
	}))
}

func computed(info safetensors.Info, compute func() ([]byte, error)) safetensors.Tensor {
	return safetensors.Tensor{Info: info, Write: func(w io.Writer) error {
		data, err := compute()
		if err == nil {
			_, err = w.Write(data)
		}
		return err
	}}
}
