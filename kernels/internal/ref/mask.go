package ref

import "github.com/espalier/espalier/kernels"

func init() {
	register(applyMask)
	register(countMask)
}

func applyMask(_ *device, op *kernels.ApplyMask) error {
	for _, p := range op.Parameters {
		kept := bits(p.Mask)
		for _, t := range []kernels.Tensor{p.Values, p.Grad, p.Mean, p.Variance} {
			m := floats(t)
			for r, c := range cells(t) {
				if !kept.at(r, c) {
					m.set(r, c, 0)
				}
			}
		}
	}
	return nil
}

func countMask(_ *device, op *kernels.CountMask) error {
	counts := vector[int64](op.Kept)
	clear(counts)
	for i, t := range op.Masks {
		kept := bits(t)
		for r, c := range cells(t) {
			if kept.at(r, c) {
				counts[i]++
			}
		}
	}
	return nil
}
