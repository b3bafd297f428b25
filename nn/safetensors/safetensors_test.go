package safetensors

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	peer "github.com/nlpodyssey/safetensors"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/espalier/espalier/internal/fault"
)

func raw(name string, dtype DType, shape []int, data ...byte) Tensor {
	return Tensor{Info{Name: name, DType: dtype, Shape: shape}, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	}}
}

func encode(t testing.TB, metadata map[string]string, tensors ...Tensor) []byte {
	var buffer bytes.Buffer
	require.NoError(t, Write(&buffer, metadata, tensors))
	return buffer.Bytes()
}

func save(t *testing.T, data []byte) string {
	path := filepath.Join(t.TempDir(), "model.safetensors")
	require.NoError(t, os.WriteFile(path, data, 0o600))
	return path
}

func open(t *testing.T, data []byte) *File {
	file, err := Open(save(t, data))
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, file.Close()) })
	return file
}

func withHeader(text string, dataBytes int) []byte {
	return append(append(binary.LittleEndian.AppendUint64(nil, uint64(len(text))), text...), make([]byte, dataBytes)...)
}

func TestRoundTripKeepsOrderAndUnknownTypes(t *testing.T) {
	large := make([]float32, 3*chunkBytes/4+5)
	for i := range large {
		large[i] = float32(i)
	}
	future := raw("future", "Q3", []int{8}, 1, 2, 3)
	future.Size = 3
	metadata := map[string]string{"b": "<ü>", "a": "\n"}
	tensors := []Tensor{
		Float32Tensor("z", []int{len(large)}, large), raw("empty", F32, []int{0, 3}), future, raw("scalar", U8, nil, 7),
	}
	data := encode(t, metadata, tensors...)
	assert.Equal(t, data, encode(t, metadata, tensors...))
	assert.Zero(t, binary.LittleEndian.Uint64(data)%8)

	file := open(t, data)
	assert.Equal(t, metadata, file.Metadata())
	assert.Equal(t, []Info{
		{"z", F32, []int{len(large)}, int64(4 * len(large))}, {"empty", F32, []int{0, 3}, 0},
		{"future", "Q3", []int{8}, 3}, {"scalar", U8, []int{}, 1},
	}, file.Tensors())
	for name, want := range map[string][]float32{"z": large, "empty": {}} {
		values, err := file.Float32s(name)
		require.NoError(t, err)
		assert.Equal(t, want, values)
	}
	stored, err := file.Bytes("future")
	require.NoError(t, err)
	assert.Equal(t, []byte{1, 2, 3}, stored)
	_, err = file.Float32s("scalar")
	assert.ErrorContains(t, err, `"scalar" is U8`)
	_, err = file.Bytes("absent")
	assert.ErrorContains(t, err, `no tensor "absent"`)
}

func TestFloatTypesConvert(t *testing.T) {
	file := open(t, encode(t, nil,
		raw("double", F64, []int{1}, binary.LittleEndian.AppendUint64(nil, math.Float64bits(0.1))...),
		raw("half", F16, []int{3}, 0x00, 0x3c, 0x01, 0x00, 0x00, 0xfc),
		raw("brain", BF16, []int{2}, 0x80, 0x3f, 0x20, 0xc0)))
	for name, want := range map[string][]float32{
		"double": {0.1}, "half": {1, 0x1p-24, float32(math.Inf(-1))}, "brain": {1, -2.5},
	} {
		values, err := file.Float32s(name)
		require.NoError(t, err)
		assert.Equal(t, want, values, name)
	}
}

func TestAgreesWithAnIndependentImplementation(t *testing.T) {
	metadata := map[string]string{"format": "pt"}
	theirs, err := peer.Deserialize(encode(t, metadata,
		Float32Tensor("w", []int{1, 2}, []float32{1, -2}), raw("m", U8, []int{3}, 1, 2, 3)))
	require.NoError(t, err)
	views := map[string]peer.TensorView{}
	views["w"], _ = theirs.Tensor("w")
	views["m"], _ = theirs.Tensor("m")
	assert.Equal(t, []uint64{1, 2}, views["w"].Shape())
	assert.Equal(t, peer.F32, views["w"].DType())
	assert.Equal(t, []byte{1, 2, 3}, views["m"].Data())

	data, err := peer.Serialize(views, metadata)
	require.NoError(t, err)
	file := open(t, data)
	assert.Equal(t, metadata, file.Metadata())
	values, err := file.Float32s("w")
	require.NoError(t, err)
	assert.Equal(t, []float32{1, -2}, values)
}

func damagedFiles() map[string][]byte {
	tensor := func(name, shape, offsets string) string {
		return fmt.Sprintf(`%q:{"dtype":"F32","shape":[%s],"data_offsets":[%s]}`, name, shape, offsets)
	}
	file := func(dataBytes int, entries ...string) []byte {
		return withHeader("{"+strings.Join(entries, ",")+"}", dataBytes)
	}
	a := tensor("a", "2", "0,8")
	return map[string][]byte{
		"0 bytes are too few":           nil,
		"torch.save":                    []byte("PK\x03\x04 and the rest"),
		"git lfs pull":                  []byte("version 1 of a pointer"),
		"no JSON header":                []byte("some other file"),
		"over the limit of 100000000":   append(binary.LittleEndian.AppendUint64(nil, 1<<63), '{'),
		"truncated: the header":         file(0, a)[:20],
		`"a" needs 8 bytes, but 7`:      file(7, a),
		"1 bytes follow":                file(9, a),
		`"b" overlaps tensor "a"`:       file(12, a, tensor("b", "2", "4,12")),
		`gap of 4 bytes lies before`:    file(20, a, tensor("b", "2", "12,20")),
		`"a" is listed twice`:           file(8, a, a),
		"overflows":                     file(0, tensor("a", "4294967296,4294967296", "0,0")),
		"negative extent":               file(4, tensor("a", "-1,-1", "0,4")),
		"has 8 bytes, but F32[3] takes": file(8, tensor("a", "3", "0,8")),
		"no range of bytes":             file(8, tensor("a", "2", "8,0")),
		"has no shape":                  file(0, `"a":{}`),
		"must map strings to strings":   file(0, `"__metadata__":{"a":1}`),
		"something other than spaces":   withHeader("{}{}", 0),
		"bad header":                    withHeader(`{"a":`, 0),
	}
}

func TestDamagedFilesAreRefusedInWords(t *testing.T) {
	for want, data := range damagedFiles() {
		path := save(t, data)
		_, err := Open(path)
		assert.ErrorContains(t, err, want)
		assert.ErrorContains(t, err, path)
		assert.True(t, fault.IsInput(err), want)
	}
	_, err := Open(t.TempDir())
	assert.ErrorContains(t, err, "a directory")
	_, err = Open(filepath.Join(t.TempDir(), "absent"))
	assert.ErrorIs(t, err, os.ErrNotExist)
}

func TestTensorLimit(t *testing.T) {
	text := []byte("{")
	for i := range maxTensors + 1 {
		text = fmt.Appendf(text, `"%d":{"dtype":"Q","shape":[],"data_offsets":[0,0]},`, i)
	}
	_, err := decodeHeader(bytes.NewReader(text))
	assert.ErrorContains(t, err, "limit of 1000000")
}

func TestWriteRefusesWhatCouldNotBeRead(t *testing.T) {
	a := raw("a", U8, []int{1}, 1)
	for want, tensors := range map[string][]Tensor{
		"listed twice":      {a, a},
		"wrote 1 bytes":     {raw("a", F32, []int{1}, 1)},
		"cannot be the":     {raw(metadataKey, U8, nil, 1)},
		"no Write function": {{Info: a.Info}},
		"has no dtype":      {raw("a", "", nil)},
		"disk full":         {{a.Info, func(io.Writer) error { return errors.New("disk full") }}},
	} {
		assert.ErrorContains(t, Write(io.Discard, nil, tensors), want)
	}
	assert.ErrorContains(t, Write(io.Discard, map[string]string{"a": "\xff"}, nil), "not UTF-8")
}

// FuzzHeader holds that an accepted file lies within its bytes, and can be written and read again.
func FuzzHeader(f *testing.F) {
	f.Add(encode(f, map[string]string{"a": "b"}, Float32Tensor("w", []int{2}, []float32{1, 2}), raw("m", U8, nil, 1)))
	for _, data := range damagedFiles() {
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		first, err := readHeader(bytes.NewReader(data), int64(len(data)))
		if err != nil {
			return
		}
		var tensors []Tensor
		for _, p := range first.tensors {
			tensors = append(tensors, Tensor{p.Info, raw("", "", nil, data[p.offset:p.offset+p.Size]...).Write})
		}
		again := encode(t, first.metadata, tensors...)
		second, err := readHeader(bytes.NewReader(again), int64(len(again)))
		require.NoError(t, err)
		require.Len(t, second.tensors, len(first.tensors))
	})
}
