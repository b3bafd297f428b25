package nn

import (
	"slices"

	"github.com/espalier/espalier/kernels"
)

// Projections are linear layers that share their input, such as attention's queries, keys and values.
// They are computed as one product, but each has its own parameters and is pruned on its own.
type Projections struct {
	products [][]Linear // the layers of each lie in one stack
	count    int
}

// NewProjections declares a layer for each name, as [NewLinear] does, and puts them [SideBySide].
func NewProjections(set *Parameters, in, out int, names ...string) Projections {
	var layers []Linear
	for _, name := range names {
		layers = append(layers, NewLinear(set, name, in, out))
	}
	return SideBySide(set, layers...)
}

// SideBySide makes projections of layers that have been declared in set. They may differ in width, and
// need no bias. Call it before making a session, and apply the layers only through the result.
//
// A product ends after a layer whose width is not a multiple of 8, and between two layers of which only
// one has a bias or is frozen. The layers that follow make another product.
func SideBySide(set *Parameters, layers ...Linear) Projections {
	p := Projections{count: len(layers)}
	if len(layers) == 0 {
		set.fail("projections need at least one layer")
	}
	for i, l := range layers {
		switch w, first := l.Weight, layers[0].Weight; {
		case !set.ownsAlone(w) || !w.IsMatrix():
			set.fail("layer %d of the projections needs a matrix of this set as its weight, and one that is in no other projections", i+1)
		case w.cols != first.cols:
			set.fail("the projections %s, of shape %v, and %s, of shape %v, cannot share an input", first.name, first.Shape(), w.name, w.Shape())
		case l.Bias != nil && (!set.ownsAlone(l.Bias) || !slices.Equal(l.Bias.Shape(), []int{w.rows})):
			set.fail("%s has the shape %v, so its bias must be a vector of %d in this set, and in no other projections", w.name, w.Shape(), w.rows)
		}
		if set.err != nil {
			return Projections{count: len(layers)}
		}
		if i == 0 || !layers[i-1].canPrecede(l) {
			p.products = append(p.products, []Linear{l})
			continue
		}
		set.restack(l.Weight, layers[i-1].Weight.stack)
		if l.Bias != nil {
			set.restack(l.Bias, layers[i-1].Bias.stack)
		}
		last := &p.products[len(p.products)-1]
		*last = append(*last, l)
	}
	return p
}

// canPrecede reports whether next can follow l in one product, whose columns start on 16-byte boundaries.
func (l Linear) canPrecede(next Linear) bool {
	if l.Weight.rows%8 != 0 || l.Weight == next.Weight || l.Weight.Frozen() != next.Weight.Frozen() {
		return false
	}
	if l.Bias == nil || next.Bias == nil {
		return l.Bias == next.Bias
	}
	return l.Bias != next.Bias && l.Bias.Frozen() == next.Bias.Frozen()
}

// ownsAlone reports whether p is one of the set's, and has a stack to itself.
func (set *Parameters) ownsAlone(p *Parameter) bool {
	return p != nil && set.byName[p.name] == p && p.stack.rows == p.rows && p.stack.cols == p.cols
}

// restack moves p from a stack of its own to the end of s.
func (set *Parameters) restack(p *Parameter, s *stack) {
	set.stacks = slices.DeleteFunc(set.stacks, func(other *stack) bool { return other == p.stack })
	s.push(p)
}

// Apply returns each layer's output for x, in their order.
func (p Projections) Apply(x Value) []Value {
	var first *Parameter
	if len(p.products) > 0 {
		first = p.products[0][0].Weight
	}
	standIn, failed := refused("matmul", x, first)
	if failed {
		return slices.Repeat([]Value{standIn}, p.count)
	}
	var parts []Value
	x = x.operand()
	for _, layers := range p.products {
		parts = append(parts, project(layers, x)...)
	}
	return parts
}

// project records one product for the layers of a stack, and returns its columns for each.
func project(layers []Linear, x Value) []Value {
	g, first := x.rows.graph, layers[0]
	if g.session.heldOf(first.Weight).stackRows != first.Weight.stack.rows {
		standIn := g.refuse("matmul", "%s was put side by side with other layers after the session was made", first.Weight.name)
		return slices.Repeat([]Value{standIn}, len(layers))
	}
	if len(g.session.heldOf(first.Weight).Block.Parts) < len(layers) {
		return projectApart(layers, x)
	}
	var bias kernels.Parameter
	if first.Bias != nil {
		bias = g.session.heldOf(first.Bias).Block.Parameter
	}
	whole := g.product(first.Weight, bias).apply(x, epilogue{})
	whole.grad = x.rows.temporary("gradient", whole.tensor.DType, whole.Width())
	parts := make([]Value, len(layers))
	for i, l := range layers {
		at, width := l.Weight.first, l.Weight.rows
		parts[i] = Value{&node{
			rows: x.rows, tensor: whole.tensor.ColRange(at, width), trained: true,
			grad: whole.grad.ColRange(at, width), gradIsView: true,
		}}
	}
	g.traceProduct(layers, x, parts...)
	g.backward = append(g.backward, func() {
		for _, part := range parts {
			whole.hasGrad = whole.hasGrad || part.hasGrad
		}
		for _, part := range parts {
			if whole.hasGrad && !part.hasGrad {
				g.Record(&kernels.Copy{X: g.zeros(part.grad), Out: part.grad})
			}
		}
	})
	return parts
}

// projectApart is project for weights that stay where a file has them.
func projectApart(layers []Linear, x Value) (parts []Value) {
	g := x.rows.graph
	for _, l := range layers {
		var bias kernels.Parameter
		if l.Bias != nil {
			bias = g.session.State(l.Bias)
		}
		parts = append(parts, g.product(l.Weight, bias).apply(x, epilogue{}))
	}
	return parts
}
