package kernels_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/espalier/espalier/kernels"
)

func TestRowsArePaddedToTheirAlignment(t *testing.T) {
	for _, want := range []struct {
		dtype        kernels.DType
		cols, stride int
		bytes        int64 // of three rows
	}{
		{kernels.Float32, 1, 4, 48}, {kernels.Float32, 4, 4, 48}, {kernels.Int32, 5, 8, 96},
		{kernels.BFloat16, 9, 16, 96}, {kernels.Int64, 3, 4, 96}, {kernels.Byte, 17, 32, 96},
		{kernels.Bit, 32, 32, 12}, {kernels.Bit, 33, 64, 24},
	} {
		tensor := kernels.NewTensor(want.dtype, 3, want.cols)
		assert.Equal(t, want.stride, tensor.Stride, "%v", tensor)
		assert.Equal(t, want.bytes, tensor.Bytes(), "%v", tensor)
	}
	assert.Equal(t, int64(70000)*32000*4, kernels.NewTensor(kernels.Float32, 70000, 32000).Bytes())
}

func TestViews(t *testing.T) {
	whole := kernels.NewTensor(kernels.BFloat16, 10, 24).At(nil, 256)
	view := whole.RowRange(2, 3).ColRange(8, 5)
	assert.Equal(t, kernels.Tensor{Offset: 256 + 2*48 + 16, DType: kernels.BFloat16, Rows: 3, Cols: 5, Stride: 24}, view)
	assert.EqualValues(t, 2*48+16, view.Bytes(), "a view ends with its own last row")
	assert.Equal(t, "bfloat16[3, 5]", view.String())
	assert.Zero(t, whole.RowRange(4, 0).Bytes())

	mask := kernels.NewTensor(kernels.Bit, 4, 70)
	assert.EqualValues(t, 12+4, mask.RowRange(1, 1).ColRange(32, 38).Offset)

	assert.True(t, kernels.Tensor{}.IsZero())
	assert.Equal(t, kernels.Tensor{}, kernels.Tensor{}.RowRange(2, 3))
	assert.Zero(t, kernels.Tensor{}.Bytes())
}
