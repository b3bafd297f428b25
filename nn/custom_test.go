package nn_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/espalier/espalier/internal/testbed"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/nn"
)

// gated computes a·b·gain, where gain has a row for each example.
var gated = nn.Op{
	Name: "gated", InputWidths: []int{width, width, width}, Width: width,
	Forward: func(in, out []kernels.Matrix) {
		for r := range in[0].Rows {
			for c, gain := range in[2].Row(0) {
				out[0].Row(r)[c] = in[0].Row(r)[c] * in[1].Row(r)[c] * gain
			}
		}
	},
	Backward: func(in, out []kernels.Matrix) {
		clear(out[2].Row(0))
		for r := range in[0].Rows {
			for c, gain := range in[2].Row(0) {
				a, b, grad := in[0].Row(r)[c], in[1].Row(r)[c], in[4].Row(r)[c]
				out[0].Row(r)[c], out[1].Row(r)[c] = grad*b*gain, grad*a*gain
				out[2].Row(0)[c] += grad * a * b
			}
		}
	},
	CUDA: `
__device__ void forward(Matrix a, Matrix b, Matrix gain, Matrix y) {
  for (int i = thread_index(); i < y.rows * y.cols; i += thread_count()) {
    const int r = i / y.cols, c = i % y.cols;
    y(r, c) = a(r, c) * b(r, c) * gain(0, c);
  }
}
__device__ void backward(Matrix a, Matrix b, Matrix gain, Matrix, Matrix dy, Matrix da, Matrix db, Matrix dgain) {
  for (int c = thread_index(); c < a.cols; c += thread_count()) {
    dgain(0, c) = 0.0f;
    for (int r = 0; r < a.rows; r++) {
      da(r, c) = dy(r, c) * b(r, c) * gain(0, c);
      db(r, c) = dy(r, c) * a(r, c) * gain(0, c);
      dgain(0, c) += dy(r, c) * a(r, c) * b(r, c);
    }
  }
}`,
}

func TestAnOpThatAGPUCannotRunSaysWhy(t *testing.T) {
	if !slices.Contains(testbed.Devices(), "cuda:0") {
		t.Skip("NOT TESTED: it needs -tags cuda")
	}
	for source, want := range map[string]string{
		"":                                   "gated: it has no CUDA code",
		"__device__ void forward() { oops }": "gated.cu",
		"__device__ void forward(Matrix) {}": "espalier's call of forward",
	} {
		op := gated
		op.CUDA = source
		s := nn.NewSession(testbed.Open(t, "cuda:0", kernels.FP32), &newTagger().set, nn.Options{})
		x := graphFor(s, tagged(3)).Values("features", width)
		op.Apply(x, x, x).Output()
		assert.ErrorContains(t, s.Start(), want)
		require.NoError(t, s.Close())
	}
}

func TestDebugNamesAnOpThatLeavesItsOutputUnwritten(t *testing.T) {
	lazy := nn.Op{Name: "lazy", InputWidths: []int{width}, Width: 2, Forward: func(_, out []kernels.Matrix) { clear(out[0].Row(0)) }}
	s := nn.NewSession(testbed.Open(t, "cpu", kernels.FP32), &newTagger().set, nn.Options{Debug: true})
	g := graphFor(s, tagged(3))
	lazy.Apply(g.Values("features", width)).Output()
	testbed.Start(t, s)
	assert.ErrorContains(t, g.Run(tagged(3)), `in the layer "lazy": its output Out[0] has NaN in row 1, column 0`)
}
