package kerneltest

import "github.com/espalier/espalier/kernels"

func init() {
	for _, m := range models {
		add(m.name, m.checksum)
	}
}

func (m model) checksum(b *builder) *kernels.Checksum {
	op := &kernels.Checksum{Sum: b.blank(kernels.Int64, 1, 1)}
	for _, t := range m.tensors {
		op.Tensors = append(op.Tensors, b.matrix(t.rows, t.cols, b.normal), b.mask(t.rows, t.cols, t.bits()))
	}
	return op
}
