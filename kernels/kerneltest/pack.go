package kerneltest

import "github.com/espalier/espalier/kernels"

func init() {
	for _, m := range []model{mixedModel, {"changing", []modelTensor{{shape{48, 64}, changing}}}, manyModel(manyTensors)} {
		add(m.name, func(b *builder) *kernels.Pack {
			op := &kernels.Pack{}
			for i, t := range m.tensors {
				op.Weights = append(op.Weights, b.weights(t.rows, t.cols, t.mask))
				if i < len(mixedModel.tensors) || i == len(m.tensors)-1 {
					b.probe(op.Weights[i])
				}
			}
			op.Weights = append(op.Weights, kernels.Weights{Values: b.matrix(3, 5, b.normal)})
			return op
		})
	}
	for _, h := range untrained[:2] {
		addWithStorage(keptModel.name, h, func(b *builder) *kernels.Pack {
			op := &kernels.Pack{}
			for i, t := range keptModel.tensors {
				op.Weights = append(op.Weights, b.weights(t.rows, t.cols, t.mask))
				b.probe(op.Weights[i])
			}
			return op
		})
	}
}

// probe follows the case's op with both products that read the packed form of w, which is the only
// way to see into it.
func (b *builder) probe(w kernels.Weights) {
	const rows = 3
	out, in := w.Shape()
	b.allLive(rows)
	b.then(
		&kernels.Matmul{X: b.batch(b.operand, rows, in, b.factors(1)), W: w, Y: b.blank(kernels.Float32, rows, out)},
		&kernels.MatmulInputGrad{
			DY: b.batch(b.operand, rows, out, b.factors(1)), W: w, DX: b.blank(kernels.Float32, rows, in),
		},
	)
}
