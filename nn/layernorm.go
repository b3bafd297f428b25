package nn

import (
	"cmp"

	"github.com/espalier/espalier/kernels"
)

// defaultEpsilon is that of PyTorch's layer norm.
const defaultEpsilon = 1e-5

// LayerNorm gives each row mean 0 and variance 1, and then a learned gain and bias.
type LayerNorm struct {
	Gain, Bias *Parameter
	Epsilon    float64 // is added to the variance; zero means 1e-5
}

// NewLayerNorm declares a layer with the parameters name.weight and name.bias.
func NewLayerNorm(set *Parameters, name string, width int) LayerNorm {
	return LayerNorm{Gain: set.Vector(name+".weight", width, Constant(1)), Bias: set.Vector(name+".bias", width, Constant(0))}
}

// Apply returns the layer's output for x, rounded as a linear layer's input is.
func (l LayerNorm) Apply(x Value) Value { return l.apply(x, true) }

// ApplyFloat32 is Apply without the rounding, for an output that carries the residual stream.
func (l LayerNorm) ApplyFloat32(x Value) Value { return l.apply(x, false) }

func (l LayerNorm) apply(x Value, rounded bool) Value {
	if standIn, failed := refused("layernorm", x, l.Gain, l.Bias); failed {
		return standIn
	}
	g := x.rows.graph
	if x.Width() != l.Gain.cols {
		return g.refuse("layernorm", "the input is %v, but the gain is %v", x.tensor, g.session.State(l.Gain).Values)
	}
	return norm{gain: g.session.State(l.Gain), bias: g.session.State(l.Bias), epsilon: l.Epsilon}.apply(x, rounded)
}

// RMSNorm divides each row by its root mean square, and then multiplies it by a learned gain.
type RMSNorm struct {
	Gain    *Parameter
	Epsilon float64 // is added to the mean square; zero means 1e-5
}

// NewRMSNorm declares a layer with the parameter name.weight.
func NewRMSNorm(set *Parameters, name string, width int, epsilon float64) RMSNorm {
	return RMSNorm{set.Vector(name+".weight", width, Constant(1)), epsilon}
}

// Apply returns the layer's output for x, rounded as a linear layer's input is. If x is several times as
// wide as the gain, each such head is normalised on its own, and must be a multiple of 4 wide.
func (n RMSNorm) Apply(x Value) Value {
	if standIn, failed := refused("layernorm", x, n.Gain); failed {
		return standIn
	}
	return norm{rms: true, gain: x.rows.graph.session.State(n.Gain), epsilon: n.Epsilon}.apply(x, true)
}

// A norm is either layer, as the ops of a graph take it.
type norm struct {
	rms        bool
	gain, bias kernels.Parameter
	epsilon    float64
}

func (n norm) apply(x Value, rounded bool) Value {
	x = x.as(kernels.Float32)
	g, r, dtype := x.rows.graph, x.rows, kernels.Float32
	if rounded {
		dtype = g.session.info.Operand
	}
	y := r.value("norm", dtype, x.Width(), true)
	stats := r.temporary("norm statistics", kernels.Float32, 2*max(x.Width()/n.gain.Values.Cols, 1))
	g.Record(&kernels.LayerNorm{
		Live: r.live, RMS: n.rms, X: x.tensor, Gain: n.gain.Values, Bias: n.bias.Values,
		Epsilon: float32(cmp.Or(n.epsilon, defaultEpsilon)), Y: y.tensor, Stats: stats,
	})

	g.onBackward(y, func(grad kernels.Tensor) {
		op := &kernels.LayerNormGrad{
			Live: r.live, RMS: n.rms, X: x.tensor, Stats: stats, Gain: n.gain.Values, DY: grad,
			DGain: g.gradientOf(n.gain), DBias: g.gradientOf(n.bias),
		}
		var accumulate bool
		op.DX, accumulate = x.gradient()
		if accumulate {
			op.Add = op.DX
		}
		g.Record(op)
	})
	return y
}
