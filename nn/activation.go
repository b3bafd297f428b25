package nn

import "github.com/espalier/espalier/kernels"

// An Activation names the function inside a feed-forward block, for a model that takes it as a setting.
type Activation uint8

// The activations. Each is the function of that name.
const (
	ActivationReLU Activation = iota + 1
	ActivationGELU
	ActivationExactGELU
	ActivationSiLU
)

var activations = map[Activation]struct {
	name     string
	function kernels.Function
}{
	ActivationReLU: {"relu", kernels.FunctionReLU}, ActivationGELU: {"gelu", kernels.FunctionGELU},
	ActivationExactGELU: {"exact gelu", kernels.FunctionExactGELU}, ActivationSiLU: {"silu", kernels.FunctionSiLU},
}

// refused is the function of that name, and also checks that a is an activation.
func (a Activation) refused(op string, values ...Value) (standIn Value, failed bool) {
	if standIn, failed = refused(op, arguments(values)...); failed || activations[a].function != 0 {
		return standIn, failed
	}
	return values[0].rows.graph.refuse(op, "there is no activation %d: name one, such as nn.ActivationSiLU", a), true
}

// Apply returns the activation of each element.
func (a Activation) Apply(x Value) Value {
	if standIn, failed := a.refused("activation", x); failed {
		return standIn
	}
	return elementwise(activations[a].name, activations[a].function, x)
}

// Gated returns activation(gate)·up in one op, rounded as a linear layer's input is. With SiLU it is
// Llama's SwiGLU.
func Gated(activation Activation, gate, up Value) Value {
	if standIn, failed := activation.refused("gated", gate, up); failed {
		return standIn
	}
	g, r, function := gate.rows.graph, gate.rows, activations[activation].function
	if gate.Width() != up.Width() {
		return g.refuse("gated", "%v and %v differ in shape: their widths must be equal", gate.tensor, up.tensor)
	}
	pairRows("gated", "a gate", gate, up)
	y := r.value("gated", g.session.info.Operand, gate.Width(), gate.trained || up.trained)
	y.compute(kernels.Elementwise{Function: function, X: entire(gate.tensor), Factor: entire(up.tensor), Scale: 1})

	g.onBackward(y, func(grad kernels.Tensor) {
		dGate, doneGate := gate.overwritten()
		dUp, doneUp := up.overwritten()
		g.Record(&kernels.GatedGrad{
			Live: r.live, Function: function, Gate: gate.tensor, Up: up.tensor, DOut: grad, DGate: dGate, DUp: dUp,
		})
		doneGate()
		doneUp()
	})
	return y
}
