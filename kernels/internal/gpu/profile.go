//go:build cuda

package gpu

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/espalier/espalier/internal/element"
	"github.com/espalier/espalier/kernels"
)

// kernel names what serves a step: a product's variant, or the source of another op's first kernel.
func (s *step) kernel() string {
	i := slices.IndexFunc(s.launches, launch.isVariant)
	if i < 0 {
		return strings.TrimSuffix(s.launches[0].source, ".cu")
	}
	name := s.launches[i].use.variant.String()
	if slices.ContainsFunc(s.launches, func(l launch) bool { return l.kernel == "matmul_join" }) {
		name += " split"
	}
	return name
}

func (d *device) StartProfile() { d.profile = map[[2]string]kernels.ProfileLine{} }

func (d *device) StopProfile() []kernels.ProfileLine {
	lines := slices.SortedFunc(maps.Values(d.profile), func(a, b kernels.ProfileLine) int {
		return cmp.Or(cmp.Compare(b.Time, a.Time), cmp.Compare(a.Op+" "+a.Kernel, b.Op+" "+b.Kernel))
	})
	d.profile = nil
	return lines
}

// replay starts a segment's graph. For a profile it launches the ops apart instead, with events around each,
// and waits. An op that is over before the host has launched all its kernels is charged that wait as well.
func (d *device) replay(s *segment) error {
	if d.profile == nil {
		return d.stream.Replay(s.graph)
	}
	steps := slices.DeleteFunc(slices.Clone(s.steps), func(s *step) bool { return len(s.launches) == 0 })
	// The counts are inputs, whose memory the program may put to other uses.
	inputs, lines := inputReader{}, make([]kernels.ProfileLine, len(steps))
	for i, s := range steps {
		lines[i] = kernels.ProfileLine{Op: s.op, Kernel: s.kernel()}
		if s.costed != nil {
			lines[i].Flops, lines[i].Bytes = d.workOf(s.costed, &inputs)
		}
	}
	if inputs.err != nil {
		return inputs.err
	}
	times, err := d.timeEach(len(steps), nil, func(i int) error { return d.launchAll(steps[i]) })
	if err != nil {
		return err
	}
	for i, line := range lines {
		key := [2]string{line.Op, line.Kernel}
		sum := d.profile[key]
		line.Calls, line.Time, line.Flops, line.Bytes = sum.Calls+1, sum.Time+times[i], sum.Flops+line.Flops, sum.Bytes+line.Bytes
		d.profile[key] = line
	}
	return nil
}

// An inputReader reads each vector of integers from the device once. Its first error sticks.
type inputReader struct {
	known map[kernels.Tensor][]int32
	err   error
}

func (r *inputReader) read(t kernels.Tensor) []int32 {
	if r.known == nil {
		r.known = map[kernels.Tensor][]int32{}
	}
	if r.known[t] == nil {
		r.known[t] = make([]int32, t.Cols)
		r.err = cmp.Or(r.err, t.Buffer.Read(t.Offset, element.Bytes(r.known[t])))
	}
	return r.known[t]
}

// live is how many of an op's rows or sequences are in use.
func (r *inputReader) live(op kernels.Op, capacity int) int {
	field := reflect.ValueOf(op).Elem().FieldByName("Live")
	if !field.IsValid() {
		return capacity
	}
	live := field.Interface().(kernels.Live)
	if live.Count.IsZero() {
		return capacity
	}
	return min(max(int(r.read(live.Count)[0])-live.Skip, 0), capacity)
}

// workOf returns the Flops and Bytes of a [kernels.ProfileLine].
func (d *device) workOf(op kernels.Op, inputs *inputReader) (flops, bytes float64) {
	tensors := map[string]kernels.Tensor{}
	for _, operand := range kernels.Operands(op) {
		tensors[operand.Name] = *operand.Tensor
	}
	batch := cmp.Or(tensors["X"], tensors["DY"], tensors["Logits"], tensors["Out"], tensors["DOut"])
	rows := inputs.live(op, batch.Rows)
	out, in := weightsOf(op).Shape()
	if _, isProduct := tensors["W.Values"]; isProduct {
		flops = 2 * float64(rows) * float64(out) * float64(in)
	}
	if lengths, attends := tensors["Queries.Length"]; attends {
		products := 2 + 3*oneIf(!tensors["DOut"].IsZero())
		rows = 0
		for i, queries := range inputs.read(lengths)[:inputs.live(op, lengths.Cols)] {
			rows += int(queries)
			flops += 2 * float64(products*batch.Cols) * float64(queries) * float64(inputs.read(tensors["Keys.Length"])[i])
		}
	}
	isWeightGrad := !tensors["DW"].IsZero()
	for _, operand := range kernels.Operands(op) {
		t, passes := *operand.Tensor, float64(1+oneIf(operand.Access == kernels.Updates))
		owner, part, _ := strings.Cut(operand.Name, ".")
		switch {
		case owner == "W" && isWeightGrad:
			passes = float64(oneIf(part != "Values" && part != "Packed")) // It reads only where the weights are kept.
		case part == "Packed":
			// Of the forms that it has room for, one that is no larger than a plain copy is used.
			t, passes = tensors[owner+".Values"], 1
			t.DType = d.operand
		case owner == "W":
			passes = float64(oneIf(tensors["W.Packed"].IsZero()))
		case strings.HasPrefix(owner, "Table") || strings.HasPrefix(owner, "DTable"):
			passes *= min(float64(rows)/float64(out), 1) // Only the rows that are looked up.
		case t.Rows == batch.Rows && owner != "DW":
			t.Rows = rows
		}
		bytes += passes * float64(t.Rows) * float64(t.Cols) * float64(t.DType.Bits()) / 8
	}
	return flops, bytes
}

// weightsOf returns the matrix of a product or the table of a lookup, and for any other op the zero Weights.
func weightsOf(op kernels.Op) kernels.Weights {
	switch op := op.(type) {
	case *kernels.Matmul:
		return op.W
	case *kernels.MatmulInputGrad:
		return op.W
	case *kernels.MatmulWeightGrad:
		return op.W
	case *kernels.Gather:
		return op.Weights()
	case *kernels.GatherGrad:
		return op.Gradient()
	}
	return kernels.Weights{}
}
