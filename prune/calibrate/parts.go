package calibrate

import (
	"fmt"
	"slices"

	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/nn"
	"github.com/espalier/espalier/nn/family"
)

// A part is a piece of a network that runs in a session of its own.
type part struct {
	input      string // that it has a row for each token of
	apply      family.Sublayer
	parameters []*nn.Parameter
}

// A stack is a [family.Stack], with what recording it has shown.
type stack struct {
	width      int
	embed      part
	sublayers  []*sublayer
	norm, head *part // each optional
	loss       func(*nn.Graph, nn.Value) *nn.Loss
}

// parts lists those that follow the embedding, up to the head.
func (s *stack) parts() (all []*part) {
	for _, sub := range s.sublayers {
		all = append(all, &sub.part)
	}
	if s.norm != nil {
		all = append(all, s.norm)
	}
	return all
}

// A sublayer is attention or a feed-forward block.
type sublayer struct {
	part
	name         string // such as "encoder layer 3, attention"
	index        int    // among all the model's
	stack, layer int
	feedForward  bool // and so the last of its layer
	postNorm     bool // whether something follows its last product
	products     []*product
}

// A product is some matrices that read one input.
type product struct {
	input    string // as in a part
	matrices []*nn.Parameter
}

func (p *product) cols() int { return p.matrices[0].Shape()[1] }

// output returns the matrix that adds to the residual stream.
func (s *sublayer) output() *nn.Parameter { return s.products[len(s.products)-1].matrices[0] }

func (s *sublayer) matrices() (all []*nn.Parameter) {
	for _, p := range s.products {
		all = append(all, p.matrices...)
	}
	return all
}

// splitNetwork records each part of a network once, to learn its parameters and its products. It allocates nothing.
func splitNetwork(target kernels.Target, network family.Model) (stacks []*stack, err error) {
	capacity := nn.Capacity{Examples: 1, Inputs: map[string]nn.Extent{}}
	for _, name := range []string{"input", "source", "target", "label"} {
		capacity.Inputs[name] = nn.Extent{Rows: 1}
	}
	g := nn.NewSession(target, network.Parameters(), nn.Options{}).Graph(nn.GraphOptions{Capacity: capacity})
	var x, memory nn.Value
	record := func(input string, apply family.Sublayer) (*part, []nn.Product) {
		trace := g.Trace(func() { x = apply(g.Tokens(input), x, memory) })
		return &part{input, apply, trace.Parameters}, trace.Products
	}
	described, index := network.Stacks(), 0
	for at, d := range described {
		embed, _ := record(d.Input, func(input nn.Tokens, _, _ nn.Value) nn.Value { return d.Embed(input) })
		s := &stack{embed: *embed, width: x.Width(), loss: d.Loss}
		for layer, sublayers := range d.Layers {
			for place, apply := range sublayers {
				p, products := record(d.Input, apply)
				if g.Err() != nil {
					return nil, g.Err()
				}
				sub := &sublayer{
					part: *p, name: sublayerName(at, len(described), layer, place, len(sublayers)), index: index, stack: at, layer: layer,
					feedForward: place == len(sublayers)-1, postNorm: products[len(products)-1].Outputs[0] != x,
				}
				for _, traced := range products {
					sub.products = append(sub.products, &product{traced.Input.Along(), traced.Weights})
				}
				s.sublayers, index = append(s.sublayers, sub), index+1
			}
		}
		if d.Norm != nil {
			s.norm, _ = record(d.Input, func(_ nn.Tokens, x, _ nn.Value) nn.Value { return d.Norm(x) })
		}
		memory = x
		if d.Loss != nil {
			s.head = &part{input: d.Input, parameters: g.Trace(func() { d.Loss(g, x) }).Parameters}
		}
		stacks = append(stacks, s)
	}
	return stacks, g.Err()
}

func sublayerName(stack, stacks, layer, place, places int) string {
	side, kind := "", "attention"
	if stacks > 1 {
		side = [...]string{"encoder ", "decoder "}[stack]
	}
	if place == places-1 {
		kind = "feed-forward"
	} else if place > 0 {
		kind = "cross-attention"
	}
	return fmt.Sprintf("%slayer %d, %s", side, layer, kind)
}

func allSublayers(stacks []*stack) (all []*sublayer) {
	for _, s := range stacks {
		all = slices.Concat(all, s.sublayers)
	}
	return all
}
