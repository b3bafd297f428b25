package nn

import "github.com/espalier/espalier/kernels"

// Linear is the layer x·(Weight⊙mask)ᵀ + Bias. To tie an output projection to an embedding, make one
// with the embedding's table as its Weight.
type Linear struct {
	Weight *Parameter // [out, in]
	Bias   *Parameter // [out], or nil
}

// NewLinear declares a layer with the parameters name.weight and name.bias.
func NewLinear(set *Parameters, name string, in, out int) Linear {
	return Linear{set.Matrix(name+".weight", out, in, Xavier), set.Vector(name+".bias", out, Constant(0))}
}

// Apply returns the layer's output for x.
func (l Linear) Apply(x Value) Value { return l.apply(x, epilogue{}) }

// ApplyReLU returns max(Apply(x), 0), in one op.
func (l Linear) ApplyReLU(x Value) Value { return l.apply(x, epilogue{relu: true}) }

func (l Linear) apply(x Value, then epilogue) Value {
	if standIn, failed := l.refused("matmul", x); failed {
		return standIn
	}
	x = x.operand()
	y := l.product(x.rows.graph).apply(x, then)
	x.rows.graph.traceProduct([]Linear{l}, x, y)
	return y
}

// AddTo returns residual + Dropout(Apply(x), rate), in one op.
func (l Linear) AddTo(residual, x Value, rate float64) Value {
	if standIn, failed := l.refused("matmul", x, residual); failed {
		return standIn
	}
	if residual.Width() != l.Weight.rows {
		return x.rows.graph.refuse("matmul", "the residual is %v, but %s, of shape %v, gives %d columns",
			residual.tensor, l.Weight.name, l.Weight.Shape(), l.Weight.rows)
	}
	pairRows("matmul", "a residual connection", x, residual)
	return l.apply(x, epilogue{dropout: x.rows.dropout(rate), residual: residual.as(kernels.Float32)})
}

// refused is the function of that name, and also checks that the layer's parameters go together.
func (l Linear) refused(op string, x Value, others ...argument) (standIn Value, failed bool) {
	given := append([]argument{x, l.Weight}, others...)
	if l.Bias != nil {
		given = append(given, l.Bias)
	}
	if standIn, failed = refused(op, given...); failed || l.Bias == nil || l.Bias.rows == 1 && l.Bias.cols == l.Weight.rows {
		return standIn, failed
	}
	return x.rows.graph.refuse(op, "%s has the shape %v, but its bias %s has %v",
		l.Weight.name, l.Weight.Shape(), l.Bias.name, l.Bias.Shape()), true
}

// refusedAsHead is refused for a product that is recorded in chunks, whose own errors would give a
// chunk's shape.
func (l Linear) refusedAsHead(op string, x Value, others ...argument) (standIn Value, failed bool) {
	if standIn, failed = l.refused(op, x, others...); failed || x.Width() == l.Weight.cols {
		return standIn, failed
	}
	return x.rows.graph.refuse(op, "the input is %v, but %s has the shape %v", x.tensor, l.Weight.name, l.Weight.Shape()), true
}

// zeros returns a tensor of zeros with the type and shape of like.
func (g *Graph) zeros(like kernels.Tensor) kernels.Tensor {
	t := g.Temporary("zeros", like.DType, like.Rows, like.Cols)
	g.Record(&kernels.Fill{Out: bytesOf(t)})
	return t
}

// A product is a weight matrix and its bias, as the ops of a graph take them.
type product struct {
	graph        *Graph
	weight, bias kernels.Parameter
}

func (l Linear) product(g *Graph) product {
	var bias kernels.Parameter
	if l.Bias != nil {
		bias = g.session.State(l.Bias)
	}
	if !l.Weight.IsMatrix() || l.Weight.rows != l.Weight.stack.rows {
		g.failf("matmul", "%s is a vector or one of several projections, and cannot be a layer's weight", l.Weight.name)
	}
	return g.product(l.Weight, bias)
}

// product is with the whole block that weight is in.
func (g *Graph) product(weight *Parameter, bias kernels.Parameter) product {
	block := g.session.heldOf(weight).Block
	g.session.placePacked(block)
	if sample := g.sampleOf(weight); sample != nil {
		return product{g, g.packed(sample), bias}
	}
	return product{g, block.Parameter, bias}
}

// An epilogue is what follows a product in the same op: a ReLU, or dropout and a residual connection.
type epilogue struct {
	relu     bool
	dropout  kernels.Dropout
	residual Value
}

func (p product) apply(x Value, then epilogue) Value {
	x = x.operand()
	g, r, operand := p.graph, x.rows, x.tensor.DType
	op := &kernels.Matmul{
		Live: r.live, X: x.tensor, W: p.weight.Weights, Bias: p.bias.Values, ReLU: then.relu, Dropout: then.dropout,
	}
	name, dtype := "linear output", operand
	if then.residual.node != nil {
		name, dtype, op.Residual = "residual stream", kernels.Float32, then.residual.tensor
	}
	y := r.value(name, dtype, p.weight.Rows(), true)
	y.rectified, op.Y = then.relu, y.tensor
	g.Record(op)

	g.onBackward(y, func(grad kernels.Tensor) {
		dy := grad
		back := &kernels.Elementwise{Live: r.live, X: entire(grad), Scale: 1, Dropout: then.dropout}
		if y.rectified && y.ungated {
			back.Function, back.Slope, back.X, back.Factor = kernels.FunctionReLU, true, entire(y.tensor), back.X
		}
		if grad.DType != operand || back.Dropout.Rate > 0 || back.Slope {
			dy = r.temporary("gradient", operand, grad.Cols)
			back.Out = dy
			g.Record(back)
		}
		p.weightGradient(r.live, dy, x.tensor)
		if x.trained {
			g.Record(p.inputGradient(dy, x))
		}
		if then.residual.node != nil {
			then.residual.inherit(grad)
		}
	})
	return y
}

func (p product) weightGradient(live kernels.Live, dy, x kernels.Tensor) {
	p.graph.Record(&kernels.MatmulWeightGrad{
		Live: live, DY: dy, X: x, W: p.weight.Weights, Whole: p.graph.wantsWhole(p.weight),
		DW: p.graph.gradientOf(p.weight), DBias: p.graph.gradientOf(p.bias),
	})
}

// inputGradient returns the op that passes dy back to x.
func (p product) inputGradient(dy kernels.Tensor, x Value) *kernels.MatmulInputGrad {
	op := &kernels.MatmulInputGrad{Live: x.rows.live, DY: dy, W: p.weight.Weights}
	if x.rectified {
		op.Gate = x.tensor
		op.DX, op.Accumulate = x.gatedGradient()
	} else {
		op.DX, op.Accumulate = x.gradient()
	}
	return op
}
