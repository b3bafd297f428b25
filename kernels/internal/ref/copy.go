package ref

import "github.com/espalier/espalier/kernels"

func init() { register(copyRows) }

func copyRows(_ *device, op *kernels.Copy) error {
	bytes := op.X.Cols * op.X.DType.Bits() / 8
	if op.X.DType == kernels.Bit {
		bytes = (op.X.Cols + 31) / 32 * 4
	}
	for r := range op.X.Rows {
		copy(bytesOf(op.Out.RowRange(r, 1))[:bytes], bytesOf(op.X.RowRange(r, 1)))
	}
	return nil
}
