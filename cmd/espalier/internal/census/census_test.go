package census

import (
	"bytes"
	"image/color"
	"io"
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/espalier/espalier/nn/safetensors"
)

func open(t *testing.T, tensors ...safetensors.Tensor) *safetensors.File {
	var content bytes.Buffer
	require.NoError(t, safetensors.Write(&content, nil, tensors))
	path := filepath.Join(t.TempDir(), "model.safetensors")
	require.NoError(t, os.WriteFile(path, content.Bytes(), 0o600))
	file, err := safetensors.Open(path)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, file.Close()) })
	return file
}

func raw(name string, dtype safetensors.DType, shape []int, data ...byte) safetensors.Tensor {
	return safetensors.Tensor{Info: safetensors.Info{Name: name, DType: dtype, Shape: shape}, Write: func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	}}
}

func TestZerosCountWithoutMasks(t *testing.T) {
	negativeZero := float32(math.Copysign(0, -1))
	file := open(t,
		safetensors.Float32Tensor("weight", []int{2, 2}, []float32{0, negativeZero, math.SmallestNonzeroFloat32, -2}),
		safetensors.Float32Tensor("bias", []int{2}, []float32{0, 0}),
		safetensors.Float32Tensor("attn.bias", []int{1, 2}, []float32{0, 0}),
		safetensors.Float32Tensor("empty", []int{0, 3}, nil),
		raw("half", safetensors.BF16, []int{1, 2, 2}, 0, 0x80, 1, 0, 0, 1, 0x80, 0x3F),
		raw("mask/weight", safetensors.U8, []int{1, 2}, 0, 0), // the wrong shape for a mask
	)
	count, err := Take(file)
	require.NoError(t, err)
	assert.False(t, count.Masked)
	assert.Equal(t, []int64{3, 8}, []int64{count.Pruned, count.Weights})
	assert.Len(t, count.Tensors, 6)

	_, err = Draw(file, "wieght", 8)
	assert.ErrorContains(t, err, "did you mean weight?")
	_, err = Draw(file, "empty", 8)
	assert.Error(t, err)
}

func TestMasksCountAndKeptZerosDoNot(t *testing.T) {
	file := open(t,
		safetensors.Float32Tensor("weight", []int{2, 10}, make([]float32, 20)),
		safetensors.Float32Tensor("mean/weight", []int{2, 10}, make([]float32, 20)),
		raw("mask/weight", safetensors.U8, []int{2, 2}, 0b1111, 0b10, 0b1111, 0b11),
	)
	count, err := Take(file)
	require.NoError(t, err)
	assert.True(t, count.Masked)
	assert.Equal(t, 9.0/20, count.Sparsity)
	assert.Len(t, count.Tensors, 2)

	whole, err := Draw(file, "weight", 10)
	require.NoError(t, err)
	assert.Equal(t, "████·····█\n████····██", whole.String())
	assert.Equal(t, color.Gray{}, whole.Image().At(0, 0))
	assert.Equal(t, color.Gray{Y: 255}, whole.Image().At(255, 0))
	shrunk, err := Draw(file, "weight", 3)
	require.NoError(t, err)
	assert.Equal(t, "█·▒\n█·█", shrunk.String())
}
