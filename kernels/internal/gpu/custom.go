package gpu

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/espalier/espalier/kernels"
)

func init() { register(planCustom) }

// sequences is the twin of espalier::Sequences.
type sequences struct {
	data, start, length address
	cols, stride        int32
}

// customSource surrounds a user's source with a kernel that calls it, so that a function with the wrong
// parameters fails to compile, rather than reads the wrong memory.
const customSource = `#include "custom.cuh"
#line 1 %q
%s
#line 1 "espalier's call of %s"
extern "C" __global__ void __launch_bounds__(%d) espalier_custom(espalier::Examples examples, %s) {
  if (examples.live()) {
    ::%[3]s(%[6]s);
  }
}
`

func planCustom(p *plan, op *kernels.Custom) {
	const threads = 256
	if op.CUDA == "" {
		p.refuse("it has no CUDA code, so it does not run on a GPU")
		return
	}
	examples := op.Out[0].Spans.Start.Cols
	arguments, largest := []any{liveOf(op.Live, examples)}, int64(1)
	var parameters, views []string
	for i, s := range slices.Concat(op.In, op.Out) {
		t := s.Values
		arguments = append(arguments, sequences{addressOf(t), addressOf(s.Spans.Start), addressOf(s.Spans.Length), int32(t.Cols), int32(t.Stride)})
		parameters, views = append(parameters, fmt.Sprint("espalier::Sequences t", i)), append(views, fmt.Sprintf("t%d.example()", i))
		largest = max(largest, int64(min(s.Spans.Longest, t.Rows))*int64(t.Cols))
	}
	text := fmt.Sprintf(customSource, cmp.Or(op.File, "custom.cu"), op.CUDA, op.Function, threads,
		strings.Join(parameters, ", "), strings.Join(views, ", "))
	// A thread for each element of the largest example, unless that is more than the chip is worth giving.
	blocks := ceilDiv(p.strideGrid(largest*int64(examples), threads).x, examples)
	p.add(launch{
		source: fmt.Sprintf("custom-%.8x.cu", sha256.Sum256([]byte(text))), text: text, kernel: "espalier_custom",
		grid: dim{x: examples, y: blocks}, block: dim{x: threads}, arguments: arguments,
	})
}
