package gpu

import (
	"math"

	"github.com/espalier/espalier/kernels"
)

// A form is a way to pack a matrix. Every packed matrix starts with a masked dense copy, which any
// product can fall back on. What follows it depends on the form, which [kernels.Pack] chooses.
type form int

const (
	denseForm     form = iota // nothing follows
	tilesForm                 // lists of the tiles that are not empty
	twoOfFourForm             // compressed for sparse tensor cores
	rowsForm                  // lists of the kept weights
	formCount
)

// formRules are all that the rest of the back end knows of a form.
type formRules struct {
	// bytes is the size of what follows the dense copy, for any mask that the form holds.
	bytes func(rows, cols int) int64
	// holds tells whether a mask can be packed so, in a way that serves this product.
	holds func(c census, kind productKind) bool
	// start is the offset of a product's part in what follows the dense copy.
	start func(rows, cols int, kind productKind) int64
	// index writes what depends on the mask alone, and refresh what depends on the values. Either
	// may be nil.
	index, refresh func(p *plan, matrices []packedMatrix)
}

// forms is filled by each form's file.
var forms = [formCount]formRules{denseForm: {
	bytes: func(int, int) int64 { return 0 },
	holds: func(census, productKind) bool { return true },
}}

// A packing is what the last [kernels.Pack] found and chose for a matrix.
type packing struct {
	census
	form form
}

// A packedKey tells apart the packed matrices in a buffer.
type packedKey struct {
	offset     int64
	rows, cols int
}

func packedKeyOf(w kernels.Weights) packedKey {
	return packedKey{w.Packed.Offset, w.Values.Rows, w.Values.Cols}
}

// A packedMatrix is a masked matrix, with the two parts of its packed form.
type packedMatrix struct {
	packing
	weights kernels.Weights
	dense   matrix
	rest    kernels.Tensor // bytes
}

// part is where the form has what a product reads.
func (m packedMatrix) part(kind productKind) kernels.Tensor {
	start := int(forms[m.form].start(m.rows, m.cols, kind))
	return m.rest.ColRange(start, m.rest.Cols-start)
}

// packedMatrixOf has the dense form, and no rest, if w has no mask or was never packed.
func (p *plan) packedMatrixOf(w kernels.Weights) packedMatrix {
	m := packedMatrix{weights: w, dense: p.packedOf(w)}
	if w.Mask.IsZero() {
		return m
	}
	p.readsMasks = true
	rows, cols := w.Values.Rows, w.Values.Cols
	if buffer, ok := w.Packed.Buffer.(interface{ packingOf(packedKey) packing }); ok && !p.assumesForms {
		m.packing = buffer.packingOf(packedKeyOf(w))
	} else if p.forced != nil {
		// With no device there is no mask to look at, and a plan shows the forced variant's kernels.
		records := make([]uint16, censusTiles(rows, cols))
		m.packing = packing{newCensus(rows, cols, records), p.forced.form}
		m.kept, m.twoOfFourInRows, m.twoOfFourInCols = 1, true, true
	}
	start := p.denseBytes(rows, cols)
	m.rest = w.Packed.ColRange(int(start), w.Packed.Cols-int(start))
	return m
}

// denseBytes is the size of the dense copy, up to the start of what follows.
func (c chip) denseBytes(rows, cols int) int64 {
	return roundUp(kernels.NewTensor(c.operand, rows, cols).Bytes(), scratchAlignment)
}

// chooseForm picks the form in which a training step on a usual batch is cheapest. It is a function
// of the mask and the chip alone, so a resumed run makes the same choice.
func (c chip) chooseForm(counted census) form {
	const batchRows = 4096
	if c.forced != nil {
		if forms[c.forced.form].holds(counted, forwardProduct) {
			return c.forced.form
		}
		return denseForm
	}
	c.dropped = nil // What is dropped is learnt a product at a time.
	best, least := denseForm, math.Inf(1)
	for f := range formCount {
		var cycles float64
		for kind := range productKinds {
			pr := productOf(kind, batchRows, packing{counted, f})
			cycles += c.cycles(c.schedule(pr), pr)
		}
		if cycles < least && !c.droppedForms[f] {
			best, least = f, cycles
		}
	}
	return best
}

// productOf is as much of a product as an estimate needs.
func productOf(kind productKind, batchRows int, w packing) product {
	shapes := [...]productShape{
		forwardProduct:    {batchRows, w.rows, w.cols},
		inputGradProduct:  {batchRows, w.cols, w.rows},
		weightGradProduct: {w.rows, w.cols, batchRows},
	}
	return product{kind: kind, shape: shapes[kind], masked: true, weights: packedMatrix{packing: w}}
}

// completeForms writes what follows the dense copies, once those are up to date. The masks have
// changed only if reindex is set.
func (p *plan) completeForms(weights []kernels.Weights, reindex bool) {
	var byForm [formCount][]packedMatrix
	for _, w := range weights {
		if p.hasPacked(w) {
			m := p.packedMatrixOf(w)
			byForm[m.form] = append(byForm[m.form], m)
		}
	}
	for f, matrices := range byForm {
		if index := forms[f].index; index != nil && reindex && len(matrices) > 0 {
			index(p, matrices)
		}
		if refresh := forms[f].refresh; refresh != nil && len(matrices) > 0 {
			refresh(p, matrices)
		}
	}
}
