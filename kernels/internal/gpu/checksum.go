package gpu

import "github.com/espalier/espalier/kernels"

func init() { register(planChecksum) }

func planChecksum(p *plan, op *kernels.Checksum) {
	const sumBytes, wordsPerThread = 8, 16
	planFill(p, &kernels.Fill{Out: kernels.NewTensor(kernels.Byte, 1, sumBytes).At(op.Sum.Buffer, op.Sum.Offset)})

	items := make([]matrix, len(op.Tensors))
	for i, t := range op.Tensors {
		items[i] = matrixOf(t)
		items[i].cols, items[i].stride = int32(ceilDiv(t.Cols*t.DType.Bits(), 32)), int32(t.StrideBytes()/4)
	}
	lists := splitList(p, items, func(i int) int {
		return p.strideGrid(ceilDiv(int64(items[i].rows)*int64(items[i].cols), wordsPerThread), sweepThreads).x
	})
	p.sweep("checksum.cu", "checksum", lists, addressOf(op.Sum))
}
