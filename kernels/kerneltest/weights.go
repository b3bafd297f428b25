package kerneltest

import (
	"fmt"
	"math"

	"github.com/espalier/espalier/internal/element"
	"github.com/espalier/espalier/kernels"
)

// A storage is how a case stores its matrices. The zero value is float32, with every element.
type storage struct {
	kept  bool // where they have a mask
	dtype kernels.DType
}

var (
	inKept = storage{kept: true}
	// untrained lists the ways to hold weights that no op writes.
	untrained = []storage{
		inKept, {true, kernels.BFloat16}, {true, kernels.Float16}, {false, kernels.BFloat16}, {false, kernels.Float16},
		{true, kernels.Int8},
	}
)

func (h storage) String() string {
	return map[bool]string{true: "kept-", false: "whole-"}[h.kept] + max(h.dtype, kernels.Float32).String()
}

// addWithStorage is add for a case whose matrices are stored otherwise.
func addWithStorage[Op kernels.Op](name string, h storage, build func(*builder) Op) {
	add(fmt.Sprintf("%s,%v", name, h), func(b *builder) Op {
		b.storage = h
		return build(b)
	})
}

// keptModel has full and empty matrices among others. The last crosses a segment each way.
var keptModel = model{"tiled", []modelTensor{
	{shape{1, 3}, pruned(50)}, {shape{33, 67}, pruned(90)}, {shape{16, 64}, twoOfFour}, {shape{3, 28}, pruned(100)},
	{shape{17, 35}, pruned(0)}, {shape{2, 1031}, pruned(30)}, {shape{1, 9}, unmasked}, {shape{70, 100}, pruned(80)},
	{shape{258, 261}, pruned(96)},
}}

func init() {
	for _, t := range append(keptModel.tensors[:6:6], modelTensor{shape{1100, 300}, pruned(70)}) {
		name := fmt.Sprintf("%v,%s", t.shape, t.mask.name)
		add(name, func(b *builder) *kernels.IndexMask {
			starts := kernels.StartsOf(t.rows, t.cols)
			return &kernels.IndexMask{Mask: b.mask(t.rows, t.cols, t.mask), Starts: b.blank(kernels.Int32, starts.Rows, starts.Cols)}
		})
		for _, from := range append(untrained, storage{}) {
			if from.dtype == 0 || t.rows == 2 {
				addWithStorage(name+"→kept", from, t.convertTo(inKept, pruned(40)))
				addWithStorage(name+"→masked", from, t.convertTo(storage{}, pruned(40)))
				addWithStorage(name+"→dense", from, t.convertTo(storage{}, unmasked))
			}
		}
	}
	addWithStorage("unmasked", storage{false, kernels.Float16}, modelTensor{shape{5, 77}, unmasked}.convertTo(storage{}, unmasked))
	addWithStorage("no-room", inKept, func(b *builder) *kernels.Convert {
		op := &kernels.Convert{From: b.stored(9, 300, pruned(50), b.normal), To: b.stored(9, 300, pruned(30), b.oneOf(nan))}
		op.To.Values.Cols /= 3
		return op
	})
}

func (t modelTensor) convertTo(h storage, mask pattern) func(*builder) *kernels.Convert {
	return func(b *builder) *kernels.Convert {
		from := b.stored(t.rows, t.cols, t.mask, b.oneOf(0, negativeZero, 1e-6, -3e-5, 0.3, -7, 60000))
		b.exact, b.storage = true, h
		return &kernels.Convert{From: from, To: b.stored(t.rows, t.cols, mask, b.oneOf(5))}
	}
}

func (b *builder) isKept(mask kernels.Tensor, r, c int) bool {
	return mask.IsZero() || element.View[uint32](cell(b.image, mask, r, c))[0]>>(c%32)&1 == 1
}

// layout places the mask of a matrix and, if the case calls for kept storage, its starts.
func (b *builder) layout(rows, cols int, p pattern) kernels.Weights {
	if !b.storage.kept || p.kept == nil {
		return kernels.Weights{Mask: b.mask(rows, cols, p)}
	}
	return b.keptLayout(rows, cols, p)
}

func (b *builder) keptLayout(rows, cols int, p pattern) kernels.Weights {
	w := kernels.Weights{Mask: b.mask(rows, cols, p)}
	w.Starts = b.blank(kernels.Int32, rows, kernels.StartsOf(rows, cols).Cols)
	var count int32
	for r := range rows {
		for c := range w.Starts.Cols * kernels.Segment {
			if c%kernels.Segment == 0 {
				element.View[int32](cell(b.image, w.Starts, r, c/kernels.Segment))[0] = count
			}
			if c < cols && b.isKept(w.Mask, r, c) {
				count++
			}
		}
	}
	return w
}

// elements places a value for each weight that a layout keeps, and garbage elsewhere.
func (b *builder) elements(dtype kernels.DType, rows, cols int, layout kernels.Weights, values source) kernels.Tensor {
	if layout.Starts.IsZero() {
		return b.write(b.blank(dtype, rows, cols), layout.Mask, values)
	}
	count := int(element.View[int32](cell(b.image, layout.Starts, rows-1, layout.Starts.Cols-1))[0])
	t := b.blank(dtype, 1, rows*cols) // Each round has another count, but all share a program.
	for at := range count {
		b.set(t, 0, at, values(0, at))
	}
	return t
}

// like places float32 elements that lie as those of w do.
func (b *builder) like(w kernels.Weights, values source) kernels.Tensor {
	rows, cols := w.Shape()
	return b.elements(kernels.Float32, rows, cols, w, values)
}

// stored places a matrix without a packed form.
func (b *builder) stored(rows, cols int, p pattern, values source) kernels.Weights {
	if b.storage.dtype == kernels.Int8 {
		return b.quantized(rows, cols, p, values)
	}
	w := b.layout(rows, cols, p)
	return w.With(b.elements(max(b.storage.dtype, kernels.Float32), rows, cols, w, values))
}

// weights places a matrix in all its forms, scaled so that a product's results are near 1.
func (b *builder) weights(out, in int, p pattern) kernels.Weights {
	values, use := b.factors(float32(2/math.Sqrt(float64(in)))), kernels.Use{Backward: true, Pruning: true}
	w := b.stored(out, in, p, func(r, c int) float32 {
		if b.storage.dtype.IsHalf() { // Such a value is the same in every type.
			return float32(math.Round(float64(kernels.BFloat16.Round(values(r, c)))*0x1p14) / 0x1p14)
		}
		return values(r, c)
	})
	need := b.target.PackedBytes(w, use)
	w.Packed = b.opaque(need, max(need, b.peer.PackedBytes(w, use)))
	if need > 0 {
		b.packed = append(b.packed, w)
	}
	return w
}
