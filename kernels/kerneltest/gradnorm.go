package kerneltest

import "github.com/espalier/espalier/kernels"

func init() {
	for _, m := range models {
		add(m.name, m.gradNorm)
	}
	addCompact(compactModel.name, compactModel.gradNorm)
	add("not-finite", func(b *builder) *kernels.GradNorm {
		op := mixedModel.gradNorm(b)
		b.nonFinite = true
		last := op.Parameters[len(op.Parameters)-1].Grad
		b.set(last, last.Rows-1, last.Cols-1, pick(b, nan, infinity, -infinity))
		return op
	})
}

func (m model) gradNorm(b *builder) *kernels.GradNorm {
	op := &kernels.GradNorm{Norm: b.blank(kernels.Float32, 1, 1)}
	for _, t := range m.tensors {
		p := kernels.Parameter{}
		p.Mask = b.mask(t.rows, t.cols, t.mask)
		starts, state := b.layout(t.rows, t.cols, p.Mask)
		p.Starts, p.Grad = starts, state(b.normal)
		op.Parameters = append(op.Parameters, p)
	}
	return op
}
