package ref

import (
	"math"

	"github.com/espalier/espalier/kernels"
)

func init() { register(gradNorm) }

func gradNorm(_ *device, op *kernels.GradNorm) error {
	sum := 0.0
	for _, p := range op.Parameters {
		grad, kept := floats(p.Grad), bits(p.Mask)
		for r, c := range cells(p.Grad) {
			if kept.at(r, c) {
				sum += grad.at(r, c) * grad.at(r, c)
			}
		}
	}
	floats(op.Norm).set(0, 0, math.Sqrt(sum))
	return nil
}
