package nn

import "github.com/espalier/espalier/kernels"

// normEpsilon is added to the variance, as in PyTorch.
const normEpsilon = 1e-5

// LayerNorm gives each row mean 0 and variance 1, and then a learned gain and bias.
type LayerNorm struct {
	Gain, Bias *Parameter
}

// NewLayerNorm declares a layer with the parameters name.weight and name.bias.
func NewLayerNorm(set *Parameters, name string, width int) LayerNorm {
	return LayerNorm{set.Vector(name+".weight", width, Constant(1)), set.Vector(name+".bias", width, Constant(0))}
}

// Apply returns the layer's output for x, rounded as a linear layer's input is.
func (l LayerNorm) Apply(x Value) Value { return l.apply(x, true) }

// ApplyFloat32 is Apply without the rounding, for an output that carries the residual stream.
func (l LayerNorm) ApplyFloat32(x Value) Value { return l.apply(x, false) }

func (l LayerNorm) apply(x Value, rounded bool) Value {
	if standIn, failed := refused("layernorm", x, l.Gain, l.Bias); failed {
		return standIn
	}
	x = x.as(kernels.Float32)
	g, r, dtype := x.rows.graph, x.rows, kernels.Float32
	if rounded {
		dtype = g.session.info.Operand
	}
	gain, bias := g.session.State(l.Gain), g.session.State(l.Bias)
	y, stats := r.value("norm", dtype, x.Width(), true), r.temporary("norm statistics", kernels.Float32, 2)
	g.Record(&kernels.LayerNorm{
		Live: r.live, X: x.tensor, Gain: gain.Values, Bias: bias.Values, Epsilon: normEpsilon, Y: y.tensor, Stats: stats,
	})

	g.onBackward(y, func(grad kernels.Tensor) {
		op := &kernels.LayerNormGrad{
			Live: r.live, X: x.tensor, Stats: stats, Gain: gain.Values, DY: grad,
			DGain: g.gradientOf(gain), DBias: g.gradientOf(bias),
		}
		var accumulate bool
		if op.DX, accumulate = x.gradient(); accumulate {
			op.Add = op.DX
		}
		g.Record(op)
	})
	return y
}
