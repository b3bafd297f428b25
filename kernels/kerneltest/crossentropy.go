package kerneltest

import (
	"fmt"

	"github.com/espalier/espalier/kernels"
)

func init() {
	crossEntropy := func(s shape, smoothing float32, gradient bool, mean, deviation float32) {
		name := fmt.Sprintf("%v,smoothing=%v,gradient=%v,logits=%v±%v", s, smoothing, gradient, mean, deviation)
		add(name, func(b *builder) *kernels.CrossEntropy {
			op := &kernels.CrossEntropy{Live: b.live(s.rows), Smoothing: smoothing}
			op.Logits = b.batch(b.operand, s.rows, s.cols, b.spread(mean, deviation))
			op.Labels, op.Losses = b.perRow(s.rows, b.below(s.cols)), b.blank(kernels.Float32, s.rows, 2)
			if gradient {
				op.Scale = b.scalar(pick[float32](b, 3, 1, 0.5))
			}
			if mean != 0 {
				b.slack = 10
			}
			return op
		})
	}
	for _, s := range awkwardShapes {
		crossEntropy(s, 0.1, true, 0, 2)
	}
	crossEntropy(shape{9, 101}, 0, true, 0, 2)
	crossEntropy(shape{9, 101}, 0.1, false, 0, 2)
	crossEntropy(shape{3, 8000}, 0, false, 0, 2)
	crossEntropy(shape{2, 33001}, 0.1, true, 0, 2)
	crossEntropy(shape{2, 70001}, 0.1, true, 0, 2)
	crossEntropy(shape{9, 300}, 0.1, true, 100, 30)
	crossEntropy(shape{9, 300}, 0.1, true, -150, 2)
}
