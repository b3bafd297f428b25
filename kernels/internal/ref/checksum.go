package ref

import (
	"github.com/espalier/espalier/internal/element"
	"github.com/espalier/espalier/internal/random"
	"github.com/espalier/espalier/kernels"
)

func init() { register(checksum) }

func checksum(_ *device, op *kernels.Checksum) error {
	var sum int64
	for i, t := range op.Tensors {
		for r := range t.Rows {
			key := random.Mix(random.Mix(uint32(i+1)) + uint32(r))
			for c, word := range element.View[uint32](bytesOf(t.RowRange(r, 1)))[:(t.Cols*t.DType.Bits()+31)/32] {
				sum += int64(random.Mix(word ^ random.Mix(key+uint32(c)*random.Step)))
			}
		}
	}
	vector[int64](op.Sum)[0] = sum
	return nil
}
