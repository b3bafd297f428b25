package safetensors

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
)

// placed is a tensor and the position of its first byte.
type placed struct {
	Info
	offset  int64
	compute func(io.Writer) error // takes the place of the offset in a derived file
}

// header is a checked header, with its tensors in file order and at their offsets in the file.
type header struct {
	metadata map[string]string
	tensors  []placed
}

func readHeader(source io.ReaderAt, size int64) (header, error) {
	var prefix [lengthBytes + 1]byte
	if size < int64(len(prefix)) {
		return header{}, fmt.Errorf("%d bytes are too few for a safetensors file", size)
	}
	if _, err := io.ReadFull(io.NewSectionReader(source, 0, size), prefix[:]); err != nil {
		return header{}, err
	}
	length := binary.LittleEndian.Uint64(prefix[:])
	switch {
	case prefix[lengthBytes] != '{':
		return header{}, notSafetensors(prefix[:])
	case length > maxHeaderBytes:
		return header{}, fmt.Errorf("the header claims %d bytes, over the limit of %d", length, maxHeaderBytes)
	case int64(length) > size-lengthBytes:
		return header{}, fmt.Errorf("truncated: the header claims %d bytes, but the file has %d", length, size)
	}
	parsed, err := decodeHeader(io.NewSectionReader(source, lengthBytes, int64(length)))
	if err != nil {
		return header{}, fmt.Errorf("bad header: %w", err)
	}
	return parsed, parsed.place(lengthBytes+int64(length), size)
}

// notSafetensors names the two kinds of file that are most often mistaken for one.
func notSafetensors(prefix []byte) error {
	switch {
	case bytes.HasPrefix(prefix, []byte("PK\x03\x04")):
		return errors.New("not a safetensors file but a zip archive, as torch.save writes; convert it with safetensors.torch.save_file")
	case bytes.HasPrefix(prefix, []byte("version ")):
		return errors.New("not a safetensors file; if it is a Git LFS pointer, run git lfs pull")
	}
	return errors.New("not a safetensors file: no JSON header follows the first 8 bytes")
}

// decodeHeader goes key by key, since a map would hide a repeated name and could not stop at the
// limit on tensors.
func decodeHeader(text io.Reader) (header, error) {
	var parsed header
	decoder := json.NewDecoder(text)
	if _, err := decoder.Token(); err != nil {
		return parsed, err
	}
	seen := map[string]bool{}
	for decoder.More() {
		key, err := decoder.Token()
		if err != nil {
			return parsed, err
		}
		name, _ := key.(string)
		if seen[name] {
			return parsed, fmt.Errorf("%q is listed twice", name)
		}
		seen[name] = true
		if name == metadataKey {
			if err := decoder.Decode(&parsed.metadata); err != nil {
				return parsed, fmt.Errorf("the metadata must map strings to strings: %w", err)
			}
			continue
		}
		if len(parsed.tensors) == maxTensors {
			return parsed, fmt.Errorf("more tensors than the limit of %d", maxTensors)
		}
		tensor, err := decodeEntry(decoder, name)
		if err != nil {
			return parsed, err
		}
		parsed.tensors = append(parsed.tensors, tensor)
	}
	if _, err := decoder.Token(); err != nil {
		return parsed, err
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return parsed, errors.New("something other than spaces follows the JSON object")
	}
	return parsed, nil
}

func decodeEntry(decoder *json.Decoder, name string) (placed, error) {
	var value entry
	if err := decoder.Decode(&value); err != nil {
		return placed{}, fmt.Errorf("tensor %q: %w", name, err)
	}
	if value.Shape == nil {
		return placed{}, fmt.Errorf("tensor %q has no shape", name)
	}
	if len(value.Offsets) != 2 || value.Offsets[0] < 0 || value.Offsets[1] < value.Offsets[0] {
		return placed{}, fmt.Errorf("tensor %q has data_offsets %v, which is no range of bytes", name, value.Offsets)
	}
	info := Info{Name: name, DType: value.DType, Shape: value.Shape, Size: value.Offsets[1] - value.Offsets[0]}
	return placed{Info: info, offset: value.Offsets[0]}, info.checkSize()
}

// place checks that the tensors tile the file from start to size, and makes their offsets absolute.
func (h *header) place(start, size int64) error {
	slices.SortStableFunc(h.tensors, func(a, b placed) int {
		return cmp.Or(cmp.Compare(a.offset, b.offset), cmp.Compare(a.Size, b.Size))
	})
	used, available := int64(0), size-start
	for i := range h.tensors {
		tensor := &h.tensors[i]
		switch {
		case tensor.offset < used:
			return fmt.Errorf("tensor %q overlaps tensor %q", tensor.Name, h.tensors[i-1].Name)
		case tensor.offset > used:
			return fmt.Errorf("a gap of %d bytes lies before tensor %q", tensor.offset-used, tensor.Name)
		case tensor.Size > available-used:
			return fmt.Errorf("truncated: tensor %q needs %d bytes, but %d are left", tensor.Name, tensor.Size, available-used)
		}
		tensor.offset += start
		used += tensor.Size
	}
	if used < available {
		return fmt.Errorf("%d bytes follow the last tensor", available-used)
	}
	return nil
}
