package kernelbench

import (
	"fmt"
	"strings"

	"github.com/espalier/espalier/kernels"
)

// A Model has the sizes from which the cases take their shapes.
type Model struct {
	Width, Hidden, Heads, Vocab int
	Rows, Length                int // the tokens of a batch, and of a sentence
}

// A Case is an op on one shape.
type Case struct {
	// Name has the op, its use, its shape and any mask, with slashes between them.
	Name string `json:"name"`
	Op   string `json:"op"`
	// A product takes Rows rows of In columns to Out columns. Other ops have no Out.
	Rows int `json:"rows"`
	In   int `json:"in"`
	Out  int `json:"out,omitempty"`
	Mask
	Attention Attention       `json:"attention,omitzero"`
	Build     func(*Rig) Work `json:"-"`
}

// Work is a case's op with its tensors in place.
type Work struct {
	Op      kernels.Op
	prepare kernels.Op // optional
	// flops is the arithmetic with nothing pruned or hidden, of which the share needed cannot be left out.
	flops, needed float64
	bytes         float64 // each input that matters read once, and each output written once
}

func size(tensors ...kernels.Tensor) (bytes float64) {
	for _, t := range tensors {
		bytes += float64(t.Bytes())
	}
	return bytes
}

// Products returns the three products of a layer: forward, the input's gradient and the weights'.
// They have no bias or other epilogue, as the libraries that they are compared with have none.
func Products(use string, rows, in, out int, mask Mask) []Case {
	product := func(name string, op func(x, y kernels.Tensor, w kernels.Weights, r *Rig) (kernels.Op, int)) Case {
		return Case{
			Name: fmt.Sprintf("%s/%s/%dx%dx%d/%v", name, use, rows, in, out, mask),
			Op:   name, Rows: rows, In: in, Out: out, Mask: mask,
			Build: func(r *Rig) Work {
				x, y := r.operands(rows, in), r.operands(rows, out)
				w, kept := r.weights(out, in, mask)
				op, weightBits := op(x, y, w, r)
				return Work{
					Op: op, prepare: &kernels.Pack{Weights: []kernels.Weights{w}},
					flops: 2 * float64(rows) * float64(in) * float64(out), needed: kept,
					bytes: size(x, y) + kept*float64(in*out*weightBits/8),
				}
			},
		}
	}
	return []Case{
		product("matmul", func(x, y kernels.Tensor, w kernels.Weights, r *Rig) (kernels.Op, int) {
			return &kernels.Matmul{X: x, W: w, Y: y}, r.multipliedBits()
		}),
		product("matmul_input_grad", func(x, y kernels.Tensor, w kernels.Weights, r *Rig) (kernels.Op, int) {
			return &kernels.MatmulInputGrad{DY: y, W: w, DX: x}, r.multipliedBits()
		}),
		product("matmul_weight_grad", func(x, y kernels.Tensor, w kernels.Weights, r *Rig) (kernels.Op, int) {
			return &kernels.MatmulWeightGrad{DY: y, X: x, W: w, DW: r.floats(out, in)}, 2 * kernels.Float32.Bits()
		}),
	}
}

// multipliedBits is the size of a weight as a product needs it.
func (r *Rig) multipliedBits() int { return r.dev.Info().Precision.DType().Bits() }

// Cases returns what matters in training and decoding a model on a device.
func Cases(m Model, info kernels.Info) []Case {
	masks := []Mask{{}, {Pattern: unstructured, Sparsity: 0.9}, {Pattern: unstructured, Sparsity: 0.95}}
	if info.Kind == "cuda" {
		masks = []Mask{{Pattern: unstructured, Sparsity: 0.5}, {Pattern: twoOfFour, Sparsity: 0.5}, {Pattern: blocks, Sparsity: 0.9}, {Pattern: unstructured, Sparsity: 0.99}}
	}
	var cases []Case
	for _, mask := range masks {
		add := func(use string, rows, in, out int) { cases = append(cases, Products(use, rows, in, out, mask)...) }
		add("qkv", m.Rows, m.Width, 3*m.Width)
		add("out", m.Rows, m.Width, m.Width)
		add("up", m.Rows, m.Width, m.Hidden)
		add("down", m.Rows, m.Hidden, m.Width)
		add("logits", min(m.Rows, info.ChunkRows), m.Width, m.Vocab)
		if info.Kind == "cuda" {
			add("square", m.Rows, m.Hidden, m.Hidden)
		}
		for _, rows := range []int{1, 16} {
			cases = append(cases, Products("decode", rows, m.Width, m.Hidden, mask)[0])
		}
	}
	return append(cases, Others(m, info)...)
}

// Swept reports whether a case comes from [Sweep].
func (c Case) Swept() bool { return strings.Contains(c.Name, "/sweep/") }

// Sweep returns the products of the model's widening layer, by sparsity and from 1 to 8,192 rows.
func Sweep(m Model) (cases []Case) {
	for _, rows := range []int{1, 8, 64, 512, 2048, 8192} {
		for _, sparsity := range []float64{0, 0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95, 0.98} {
			cases = append(cases, Products("sweep", rows, m.Width, m.Hidden, Mask{Pattern: unstructured, Sparsity: sparsity})...)
		}
	}
	return cases
}
