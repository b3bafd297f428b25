package kerneltest

import "github.com/espalier/espalier/kernels"

func init() {
	for _, m := range models {
		add(m.name, m.applyMask)
		add(m.name, m.countMask)
	}
}

func (m model) applyMask(b *builder) *kernels.ApplyMask {
	b.exact = true
	op := &kernels.ApplyMask{}
	for i, t := range m.tensors {
		p := kernels.Parameter{}
		p.Mask = b.mask(t.rows, t.cols, t.bits())
		// Negative numbers under zero bits catch a product with zero, which leaves −0.
		p.Values = b.matrix(t.rows, t.cols, b.normal)
		for field, state := range []*kernels.Tensor{&p.Grad, &p.Mean, &p.Variance} {
			if i>>field&1 == 0 {
				*state = b.masked(t.rows, t.cols, p.Mask, b.normal)
			}
		}
		op.Parameters = append(op.Parameters, p)
	}
	return op
}

func (m model) countMask(b *builder) *kernels.CountMask {
	op := &kernels.CountMask{Kept: b.blank(kernels.Int64, 1, len(m.tensors))}
	for _, t := range m.tensors {
		op.Masks = append(op.Masks, b.mask(t.rows, t.cols, t.bits()))
	}
	return op
}
