package nn

import "github.com/espalier/espalier/kernels"

// Convolution is a 1-D convolution along each example, with zeros before and after it, so that the result
// has the same positions. It is PyTorch's Conv1d with padding="same": an even window reaches one
// position further ahead than back.
type Convolution struct {
	Weight *Parameter // [out, in·Window]: PyTorch's [out, in, window], flattened
	Bias   *Parameter // [out], or nil
	Window int
}

// NewConvolution declares a layer with the parameters name.weight and name.bias.
func NewConvolution(set *Parameters, name string, in, out, window int) Convolution {
	if window < 1 {
		set.fail("the convolution %q has a window of %d positions, but needs at least one", name, window)
	}
	layer := NewLinear(set, name, in*window, out)
	return Convolution{layer.Weight, layer.Bias, window}
}

// Apply returns the layer's output at each position of x.
func (c Convolution) Apply(x Value) Value {
	layer := Linear{c.Weight, c.Bias}
	if standIn, failed := layer.refused("convolution", x); failed {
		return standIn
	}
	g, r := x.rows.graph, x.rows
	if x.Width()*c.Window != c.Weight.cols {
		return g.refuse("convolution", "the input is %v and the window %d, but %s has the shape %v, not [%d %d]",
			x.tensor, c.Window, c.Weight.name, c.Weight.Shape(), c.Weight.rows, x.Width()*c.Window)
	}
	windows := r.value("windows", g.session.info.Operand, c.Weight.cols, x.trained)
	g.Record(&kernels.Unfold{Live: r.live, Owners: r.owners(), Width: c.Window, X: x.tensor, Out: windows.tensor})
	g.onBackward(windows, func(grad kernels.Tensor) {
		back := &kernels.UnfoldGrad{Live: r.live, Owners: r.owners(), Width: c.Window, DOut: grad}
		back.DX, back.Accumulate = x.gradient()
		g.Record(back)
	})
	return layer.Apply(windows)
}
