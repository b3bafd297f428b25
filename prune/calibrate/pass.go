package calibrate

import (
	"context"
	"errors"
	"slices"

	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/nn"
	"github.com/espalier/espalier/nn/family"
	"github.com/espalier/espalier/prune/calibrate/internal/transfer"
)

// A runner runs the parts of a network over a text.
type runner struct {
	target      kernels.Target // at the precision of the network's products
	fp32Target  kernels.Target // the same, in float32
	memoryLimit int64
	network     family.Model
	stacks      []*stack
	text        *text
}

func newRunner(target kernels.Target, network family.Model, examples []nn.Example, memoryLimit int64) (r *runner, err error) {
	r = &runner{target: target, memoryLimit: memoryLimit, network: network, text: newText(examples)}
	if r.fp32Target, err = target.WithPrecision(kernels.FP32); err != nil {
		return nil, err
	}
	// The large activations of a language model overflow fp16, and its small gradients vanish there.
	if target.Info().Precision == kernels.FP16 {
		r.target = r.fp32Target
	}
	r.stacks, err = splitNetwork(r.target, network)
	return r, err
}

// A pass is a session that holds one part, and runs it over all the text. Streams come from the host a batch at a time.
type pass struct {
	*runner
	session         *nn.Session
	graph           *nn.Graph
	inputs, outputs []port
	afterBatch      func(index int) error // optional
	results         []func() error        // run in order, after the last batch
}

// A port is where a batch of a stream lies on the device.
type port struct {
	stream *stream
	tensor kernels.Tensor
}

func (r *runner) newPass(p *part, optimizer nn.Optimizer) *pass {
	session := nn.NewSession(r.target, r.network.Parameters().Subset(p.parameters), nn.Options{Optimizer: optimizer, MemoryLimit: r.memoryLimit})
	return &pass{runner: r, session: session, graph: session.Graph(nn.GraphOptions{Name: "calibration", Capacity: r.text.capacity})}
}

func (p *pass) newPort(s *stream) port {
	return port{s, p.session.Reserve("a batch of each stream", kernels.Float32, p.text.capacity.Inputs[s.input].Rows, s.width)}
}

// read makes a value of a stream, which is optional.
func (p *pass) read(s *stream, withGradient bool) nn.Value {
	if s == nil {
		return nn.Value{}
	}
	at := slices.IndexFunc(p.inputs, func(in port) bool { return in.stream == s })
	if at < 0 {
		at, p.inputs = len(p.inputs), append(p.inputs, p.newPort(s))
	}
	return p.graph.Tokens(s.input).Value(p.inputs[at].tensor, withGradient)
}

// write stores a value in a stream, which may be one that the pass reads.
func (p *pass) write(s *stream, v nn.Value) {
	out := p.newPort(s)
	p.outputs = append(p.outputs, out)
	tensor, live := v.Tensor()
	p.graph.Record(kernels.Assign(live, out.tensor, tensor))
}

// apply records a part on values, and returns its result with what it did.
func (p *pass) apply(one *part, x, memory nn.Value) (y nn.Value, trace nn.Trace) {
	trace = p.graph.Trace(func() { y = one.apply(p.graph.Tokens(one.input), x, memory) })
	return y, trace
}

// applyTo is apply on streams.
func (p *pass) applyTo(one *part, in state) (nn.Value, nn.Trace) {
	return p.apply(one, p.read(in.x, false), p.read(in.memory, false))
}

// total plans a tensor that starts as zeros, and is handed to use after the last batch.
func (p *pass) total(rows, cols int, use func([]float32)) kernels.Tensor {
	t := p.session.Reserve("sums over the text", kernels.Float32, rows, cols)
	p.results = append(p.results, func() error {
		values, err := transfer.Floats(t)
		use(values)
		return err
	})
	return t
}

// run takes each batch through the graph.
func (p *pass) run(ctx context.Context, weights nn.Weights) error {
	return p.withSession(weights, func() error {
		for index := range p.text.batches {
			if err := p.runBatch(ctx, index, p.graph.Run); err != nil {
				return err
			}
		}
		return nil
	})
}

// withSession holds the pass's memory, with its part of the weights, for the time of a call.
func (p *pass) withSession(weights nn.Weights, work func() error) (err error) {
	if err := p.session.Start(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, p.session.Close()) }()
	for _, step := range append([]func() error{func() error { return p.session.LoadModel(weights) }, work}, p.results...) {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func (p *pass) runBatch(ctx context.Context, index int, launch func([]nn.Example) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	move := func(ports []port, transfer func(kernels.Tensor, []float32) error) (err error) {
		for _, port := range ports {
			values := port.stream.batch(index)
			err = errors.Join(err, transfer(port.tensor.RowRange(0, len(values)/port.stream.width), values))
		}
		return err
	}
	if err := move(p.inputs, transfer.Write); err != nil {
		return err
	}
	if err := launch(p.text.batches[index]); err != nil {
		return err
	}
	if err := move(p.outputs, transfer.Read); err != nil || p.afterBatch == nil {
		return err
	}
	return p.afterBatch(index)
}

// forward returns the pass that applies a part.
func (r *runner) forward(one *part, in state, out *stream) *pass {
	p := r.newPass(one, nil)
	y, _ := p.applyTo(one, in)
	p.write(out, y)
	return p
}

// embed returns the residual stream before a stack's first layer.
func (r *runner) embed(ctx context.Context, s *stack, weights nn.Weights) (*stream, error) {
	x := r.text.newStream(s.embed.input, s.width)
	return x, r.forward(&s.embed, state{}, x).run(ctx, weights)
}

// advance takes the residual stream through a part, if there is one.
func (r *runner) advance(ctx context.Context, one *part, weights nn.Weights, in state) error {
	if one == nil {
		return nil
	}
	return r.forward(one, in, in.x).run(ctx, weights)
}
