// Package custom runs the Go code of a [kernels.Custom] op, for the back ends whose memory is the host's.
package custom

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/espalier/espalier/internal/element"
	"github.com/espalier/espalier/kernels"
)

// NoGo is the problem with an op that has only CUDA code.
const NoGo = "it has no Go code, so it runs only on a GPU"

// Run calls op.Go for each live example, on at most that many goroutines. memory finds a tensor's bytes.
func Run(op *kernels.Custom, threads int, memory func(kernels.Tensor) []byte) {
	integers := func(t kernels.Tensor) []int32 { return element.View[int32](memory(t)) }
	all, examples := slices.Concat(op.In, op.Out), op.Out[0].Spans.Start.Cols
	if !op.Live.Count.IsZero() {
		examples = min(examples, int(integers(op.Live.Count)[0])-op.Live.Skip)
	}
	var taken atomic.Int64
	work := func() {
		views := make([]kernels.Matrix, len(all))
		for example := taken.Add(1) - 1; example < int64(examples); example = taken.Add(1) - 1 {
			for i, s := range all {
				t := s.Values.RowRange(int(integers(s.Spans.Start)[example]), int(integers(s.Spans.Length)[example]))
				// An index past the example's last element must panic, not reach another's memory.
				data := slices.Clip(element.View[float32](memory(t))[:(t.Rows-1)*t.Stride+t.Cols])
				views[i] = kernels.Matrix{Data: data, Rows: t.Rows, Cols: t.Cols, Stride: t.Stride}
			}
			op.Go(slices.Clip(views[:len(op.In)]), views[len(op.In):])
		}
	}
	var helpers sync.WaitGroup
	defer helpers.Wait() // even after a panic, which would go on to free their memory
	for range min(threads, examples) - 1 {
		helpers.Go(work)
	}
	work()
}
