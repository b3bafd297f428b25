package ref

import (
	"github.com/espalier/espalier/internal/element"
	"github.com/espalier/espalier/kernels"
)

func init() { register(fill) }

func fill(_ *device, op *kernels.Fill) error {
	words := element.View[uint32](vector[byte](op.Out))
	for i := range words {
		words[i] = op.Word
	}
	return nil
}
