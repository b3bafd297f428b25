package kerneltest

import "github.com/espalier/espalier/kernels"

func init() {
	for _, m := range models {
		add(m.name, m.gradNorm)
	}
	addWithStorage(keptModel.name, inKept, keptModel.gradNorm)
	addWithStorage("some-rows", inKept, func(b *builder) *kernels.GradNorm {
		op := model{tensors: keptModel.tensors[7:]}.gradNorm(b)
		b.rounds = 4 // so that the rows start at any place in a vector
		for i, p := range op.Parameters {
			op.Parameters[i] = p.RowRange(1+i, 9)
		}
		return op
	})
	// A GPU adds up the partial sums with a thread for each of 1,024.
	add("very-many", manyModel(1100).gradNorm)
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
		p := kernels.Parameter{Weights: b.layout(t.rows, t.cols, t.mask)}
		p.Grad = b.elements(kernels.Float32, t.rows, t.cols, p.Weights, b.normal)
		op.Parameters = append(op.Parameters, p)
	}
	return op
}
