package kerneltest

import (
	"fmt"

	"github.com/espalier/espalier/kernels"
)

// The op scales each row of x by a gain, upside down, and reports the example's length.
const flipSource = `
__device__ void flip(Matrix x, Matrix gain, Matrix y, Matrix length) {
  for (int i = thread_index(); i < x.rows * x.cols; i += thread_count()) {
    y(i / x.cols, i % x.cols) = x(x.rows - 1 - i / x.cols, i % x.cols) * gain(0, i % x.cols);
  }
  if (thread_index() == 0) {
    length(0, 0) = x.rows;
  }
}`

func flip(in, out []kernels.Matrix) {
	x, gain := in[0], in[1].Row(0)
	for r := range x.Rows {
		for c, value := range x.Row(x.Rows - 1 - r) {
			out[0].Row(r)[c] = value * gain[c]
		}
	}
	out[1].Row(0)[0] = float32(x.Rows)
}

func init() {
	for _, cols := range []int{1, 13, 67} {
		add(fmt.Sprintf("flip,%d", cols), func(b *builder) *kernels.Custom {
			b.exact = true
			op := &kernels.Custom{Live: b.live(4), Go: flip, CUDA: flipSource, Function: "flip"}
			rows, single := pack([]int{5, 1, 33, 16}, b.wide, false), pack([]int{1, 1, 1, 1}, false, false)
			place := func(p packing, cols int) kernels.Sequences {
				return kernels.Sequences{Values: p.place(b, kernels.Float32, cols, b.normal), Spans: p.spans(b)}
			}
			op.In = []kernels.Sequences{place(rows, cols), place(single, cols)}
			op.Out = []kernels.Sequences{place(rows, cols), place(single, 1)}
			return op
		})
	}
}
