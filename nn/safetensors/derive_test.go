package safetensors

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestADerivedFileReadsLikeAnyOther(t *testing.T) {
	path, metadata := filepath.Join(t.TempDir(), "file.safetensors"), map[string]string{"key": "value"}
	require.NoError(t, os.WriteFile(path, encode(t, metadata, raw("stored", U8, []int{2}, 1, 2)), 0o600))
	file, err := Open(path)
	require.NoError(t, err)
	_, err = file.Derive([]Tensor{file.Stored("stored"), file.Stored("stored")})
	assert.ErrorContains(t, err, "listed twice")

	derived, err := file.Derive([]Tensor{
		Float32Tensor("computed", []int{2}, []float32{3, 4}), file.Stored("stored"), raw("short", U8, []int{2}, 1),
	})
	require.NoError(t, err)
	assert.Equal(t, metadata, derived.Metadata())
	assert.Equal(t, Info{Name: "computed", DType: F32, Shape: []int{2}, Size: 8}, derived.Tensors()[0])
	values, err := derived.Float32s("computed")
	require.NoError(t, err)
	assert.Equal(t, []float32{3, 4}, values)
	data, err := derived.Bytes("stored")
	require.NoError(t, err)
	assert.Equal(t, []byte{1, 2}, data)
	_, err = derived.Bytes("short")
	assert.ErrorContains(t, err, "wrote 1 bytes")

	require.NoError(t, derived.Close())
	_, err = file.Bytes("stored")
	assert.ErrorIs(t, err, os.ErrClosed)
}
