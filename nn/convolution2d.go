package nn

import "github.com/espalier/espalier/kernels"

// Convolution2D is a convolution over images, with zeros around them: PyTorch's Conv2d.
//
// Its weight is a matrix like a linear layer's, and is pruned like one. A row is a filter. The channels vary fastest along it,
// so the groups of an N:M pattern are neighbouring input channels.
type Convolution2D struct {
	Weight *Parameter // [out, height·width·in]: PyTorch's weight.permute(0, 2, 3, 1), flattened
	Bias   *Parameter // [out], or nil
	Window Window2D
}

// NewConvolution2D declares a layer with the parameters name.weight and name.bias.
func NewConvolution2D(set *Parameters, name string, in, out int, window Window2D) Convolution2D {
	if !window.Valid() {
		set.fail("the convolution %q has the window %+v, but sizes and strides must be from 1 to 16,384, and padding from 0", name, window)
	}
	layer := NewLinear(set, name, in*window.Taps(), out)
	return Convolution2D{layer.Weight, layer.Bias, window}
}

// Apply returns the layer's output for the images x.
//
// It unfolds a chunk of windows at a time and multiplies them by the weight, and unfolds them again for the gradient. All
// chunks share one piece of memory, whose size does not depend on the batch.
func (c Convolution2D) Apply(x Value) Value {
	const op = "convolution"
	layer := Linear{c.Weight, c.Bias}
	if standIn, failed := layer.refused(op, x); failed {
		return standIn
	}
	g := x.rows.graph
	r, failed := x.slide(op, c.Window)
	switch {
	case failed:
		return g.standIn()
	case x.Width()*c.Window.Taps() != c.Weight.cols:
		return g.refuse(op, "the input is %v and the window %v, but %s has the shape %v, not [%d %d]",
			x.tensor, c.Window.Size, c.Weight.name, c.Weight.Shape(), c.Weight.rows, x.Width()*c.Window.Taps())
	case c.Window == Square(1, 1, 0):
		return layer.Apply(x)
	case c.Window.Stride != [2]int{1, 1}:
		x.checkRange() // Some pixels may lie in no window.
	}
	p, y := layer.product(g), r.value("convolution output", g.session.info.Operand, c.Weight.rows, true)
	u := unfolding{x, r, c.Window}
	u.eachChunk(func(live kernels.Live, patches kernels.Tensor) {
		g.Record(&kernels.Matmul{
			Live: live, X: patches, W: p.weight.Weights, Bias: p.bias.Values, Y: y.tensor.RowRange(live.Skip, patches.Rows),
		})
	})

	g.onBackward(y, func(grad kernels.Tensor) {
		back := kernels.Unfold2DGrad{Geometry: x.rows.geometry(r), Window: c.Window}
		if x.trained {
			back.DX, back.Accumulate = x.gradient()
		}
		if x.trained && !back.Accumulate && g.session.options.Debug {
			// Debug mode checks all the rows after the first chunk, and would find NaN in those of later chunks.
			g.Record(&kernels.Copy{X: g.zeros(back.DX), Out: back.DX})
		}
		u.eachChunk(func(live kernels.Live, patches kernels.Tensor) {
			dy := grad.RowRange(live.Skip, patches.Rows)
			p.weightGradient(live, dy, patches)
			if x.trained {
				// The gradient takes the place of the patches, which is still in the cache.
				g.Record(&kernels.MatmulInputGrad{Live: live, DY: dy, W: p.weight.Weights, DX: patches})
				chunk := back
				chunk.First, chunk.DPatches = live.Skip, patches
				g.Record(&chunk)
			}
		})
	})
	return y
}

// An unfolding is the windows over x, of which out has a row for each.
type unfolding struct {
	x      Value
	out    *rows
	window Window2D
}

// eachChunk records the unfolding of each chunk in turn, and then calls use.
func (u unfolding) eachChunk(use func(live kernels.Live, patches kernels.Tensor)) {
	g, cols := u.out.graph, u.x.Width()*u.window.Taps()
	size := min(patchRows(g.session.info, cols), u.out.Rows)
	// The slot counts as the last chunk's, whose live rows every chunk has.
	room := u.out.chunk("patches", g.session.info.Operand, (u.out.Rows-1)/size*size, size, cols)
	for first := 0; first < u.out.Rows && g.Err() == nil; first += size {
		patches := room.RowRange(0, min(size, u.out.Rows-first))
		g.Record(&kernels.Unfold2D{Geometry: u.x.rows.geometry(u.out), Window: u.window, First: first, X: u.x.tensor, Patches: patches})
		use(kernels.Live{Count: u.out.live.Count, Skip: first}, patches)
	}
}

// patchRows is the rows of a chunk: enough to keep the device busy, and few enough to stay in its cache. Short rows go in
// larger numbers.
func patchRows(info kernels.Info, cols int) int {
	rowBytes := 4096
	if info.Kind == "cuda" {
		rowBytes = 8192
	}
	return info.ChunkRows * max(1, rowBytes/(cols*info.Operand.Bits()/8))
}
