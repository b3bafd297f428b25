package prunefile

import (
	"bytes"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/x448/float16"

	"github.com/espalier/espalier/internal/element"
	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/internal/testbed"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/nn/safetensors"
	"github.com/espalier/espalier/prune"
)

func raw[T element.Number](name string, dtype safetensors.DType, shape []int, values ...T) safetensors.Tensor {
	data := element.Bytes(values)
	return safetensors.Tensor{
		Info: safetensors.Info{Name: name, DType: dtype, Shape: shape, Size: int64(len(data))},
		Write: func(w io.Writer) error {
			_, err := w.Write(data)
			return err
		},
	}
}

func floats(name string, dtype safetensors.DType, shape []int, values ...float32) safetensors.Tensor {
	if dtype == safetensors.F32 {
		return raw(name, dtype, shape, values...)
	}
	var halves []uint16
	for _, value := range values {
		if dtype == safetensors.F16 {
			halves = append(halves, float16.Fromfloat32(value).Bits())
		} else {
			halves = append(halves, element.ToBFloat16(value))
		}
	}
	return raw(name, dtype, shape, halves...)
}

func row(name string, values ...float32) safetensors.Tensor {
	return floats(name, safetensors.F32, []int{1, len(values)}, values...)
}

func encode(t *testing.T, tensors ...safetensors.Tensor) []byte {
	var data bytes.Buffer
	require.NoError(t, safetensors.Write(&data, map[string]string{"format": "pt", "note": "<ü>\n"}, tensors))
	return data.Bytes()
}

func save(t *testing.T, tensors ...safetensors.Tensor) string {
	path := filepath.Join(t.TempDir(), "model.safetensors")
	require.NoError(t, os.WriteFile(path, encode(t, tensors...), 0o600))
	return path
}

func half(config prune.Config) prune.Config {
	config.Schedule = prune.OneShot{Final: 0.5}
	return config
}

// inPlace prunes a file of the tensors, and returns its new bytes.
func inPlace(t *testing.T, config prune.Config, tensors ...safetensors.Tensor) ([]byte, Result, error) {
	path := save(t, tensors...)
	result, err := Job{In: path, Out: path, Config: config}.Run(testbed.Open(t, "cpu", kernels.AutoPrecision))
	data, readErr := os.ReadFile(path)
	require.NoError(t, readErr)
	entries, readErr := os.ReadDir(filepath.Dir(path))
	require.NoError(t, readErr)
	require.Len(t, entries, 1, "no temporary file is left")
	return data, result, err
}

func TestOnlyThePrunedWeightsChange(t *testing.T) {
	nan, minusZero := math.Float32frombits(0x7FC12345), float32(math.Copysign(0, -1))
	others := []safetensors.Tensor{
		floats("layer.bias", safetensors.F32, []int{2}, 1e-9, minusZero),
		floats("attn.bias", safetensors.F32, []int{1, 1, 2}, 1e-9, 1e-9),
		floats("rotary.cos_cached", safetensors.F16, []int{1, 2}, 0.001, 0.001),
		raw("ids", safetensors.I64, []int{1, 2}, int64(0), 1),
		raw("quantized", "F8_E4M3", []int{1, 2}, uint8(1), 2),
		raw[float32]("empty", safetensors.F32, []int{0, 4}),
		raw("scalar", safetensors.F64, nil, 1e-9),
		row("excluded", 1e-9, minusZero),
	}
	model := func(single, halves, brains []float32) []safetensors.Tensor {
		return slices.Concat(others[:3], []safetensors.Tensor{
			floats("mask_decoder.conv", safetensors.F32, []int{2, 1, 2, 1}, single...),
			floats("f16", safetensors.F16, []int{2, 2}, halves...),
			floats("bf16", safetensors.BF16, []int{1, 2, 2}, brains...),
		}, others[3:])
	}
	got, result, err := inPlace(t, half(prune.Config{Scope: prune.Global, Exclude: []string{"excluded", "*.bias"}}),
		model([]float32{-1, nan, 3, 0.1}, []float32{6e-8, -3, 2, 7.1}, []float32{3, -0.5, 9.1, 1e30})...)
	require.NoError(t, err)
	// Of the three weights of magnitude 3, only the first in the file goes.
	assert.Equal(t, encode(t, model([]float32{0, nan, 0, 0}, []float32{0, -3, 0, 7.1}, []float32{3, 0, 9.1, 1e30})...), got)
	var leftOut []string
	for _, left := range result.LeftOut {
		leftOut = append(leftOut, left.Name)
	}
	assert.Equal(t, []string{"attn.bias", "rotary.cos_cached", "ids", "quantized", "empty", "excluded"}, leftOut)
	assert.Equal(t, []int64{6, 12}, []int64{result.Pruned, result.Weights})
	assert.Equal(t, []int{2, 1, 2, 1}, result.Tensors[0].Shape)
}

func TestABufferIsPrunedOnlyByItsFullName(t *testing.T) {
	got, _, err := inPlace(t, half(prune.Config{Scope: prune.Module, Include: []string{"a.bias", "b.*"}}), row("a.bias", 1, 2), row("b.bias", 1, 2), row("b.w", 4, 3))
	require.NoError(t, err)
	assert.Equal(t, encode(t, row("a.bias", 0, 2), row("b.bias", 1, 2), row("b.w", 4, 0)), got)
}

func TestZerosCountTowardTheSparsity(t *testing.T) {
	for seed := range uint64(8) {
		got, result, err := inPlace(t, half(prune.Config{Criterion: prune.Random, Seed: seed}), row("w", 0, 1, 0, 1, 0, 1))
		require.NoError(t, err)
		assert.Equal(t, encode(t, row("w", 0, 1, 0, 1, 0, 1)), got)
		assert.Zero(t, result.Event.Count)
	}
}

func TestSavedMasksAreHonouredAndUpdated(t *testing.T) {
	mask := func(bits uint8) safetensors.Tensor { return raw("mask/w", safetensors.U8, []int{1, 1}, bits) }
	got, _, err := inPlace(t, half(prune.Config{}), row("w", 0, 0, 9, 5), mask(0b1011))
	require.NoError(t, err)
	assert.Equal(t, encode(t, row("w", 0, 0, 0, 5), mask(0b1010)), got)
}

func TestMasksAndScoresFromFiles(t *testing.T) {
	pair := []int{1, 2}
	masks, err := Masks(save(t, raw("mask/a", safetensors.U8, []int{1, 1}, uint8(0b01)), row("a", 0, 1),
		raw("b_mask", safetensors.Bool, pair, uint8(0), 1), floats("c", safetensors.F16, pair, float32(math.Copysign(0, -1)), -2)))
	require.NoError(t, err)
	got, _, err := inPlace(t, prune.Config{Masks: masks}, row("a", 1, 2), row("b", 4, 3), row("c", 6, 5))
	require.NoError(t, err)
	assert.Equal(t, encode(t, row("a", 1, 0), row("b", 0, 3), row("c", 0, 5)), got)

	scores, err := Scores(save(t, floats("a", safetensors.BF16, pair, 1, -5)))
	require.NoError(t, err)
	got, _, err = inPlace(t, half(prune.Config{Scores: scores}), row("a", 1, 2))
	require.NoError(t, err)
	assert.Equal(t, encode(t, row("a", 1, 0)), got)
}

func TestARefusalLeavesTheOutputAsItWas(t *testing.T) {
	transposed := save(t, floats("w", safetensors.F32, []int{2, 1}, 1, 2))
	scores, err := Scores(transposed)
	require.NoError(t, err)
	masks, err := Masks(transposed)
	require.NoError(t, err)
	for _, c := range []struct {
		config prune.Config
		tensor safetensors.Tensor
		words  string
	}{
		{half(prune.Config{}), row("bias", 1, 2), "has nothing to prune"},
		{prune.Config{}, row("w", 1, 2), "nothing would be pruned"},
		{half(prune.Config{Scores: scores}), row("w", 1, 2), "has the shape [2 1], but the weights are [1 2]"},
		{prune.Config{Masks: masks}, row("w", 1, 2), "has the shape [2 1]"},
		{half(prune.Config{Scores: scores}), row("other", 1, 2), "has no tensor of that name"},
	} {
		got, _, err := inPlace(t, c.config, c.tensor)
		require.ErrorContains(t, err, c.words)
		assert.True(t, fault.IsInput(err), c.words)
		assert.Equal(t, encode(t, c.tensor), got)
	}
}
