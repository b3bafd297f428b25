//go:build cuda

package gpu

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/espalier/espalier/cuda"
	"github.com/espalier/espalier/internal/element"
	"github.com/espalier/espalier/kernels"
)

// A program is one CUDA graph, unless it packs masked weights: then the host must first see the census
// of their masks, and the graph is cut there.
type program struct {
	device   *device
	segments []*segment
	scratch  kernels.Tensor
	buffers  map[*buffer]bool // those whose addresses the graphs hold
	closed   bool
}

// A segment is the steps of one graph.
type segment struct {
	steps    []*step
	survey   *survey     // what the host reads afterwards, if anything
	graph    *cuda.Graph // nil if there is nothing to launch
	captured bool        // the graph has the steps' launches
	choices  int         // the device's count, when the steps were planned
}

// A step is an op's plan.
type step struct {
	*plan
	op, description string
	costed          kernels.Op // a copy of the op, from which a profile counts the work; optional
}

func (d *device) Compile(ops []kernels.Op, scratch kernels.Tensor) (kernels.Program, error) {
	if d.closed {
		return nil, errors.New("the device is closed")
	}
	last := &segment{choices: d.choices}
	p := &program{device: d, segments: []*segment{last}, scratch: scratch, buffers: map[*buffer]bool{}}
	for _, op := range ops {
		planned, err := p.bind(op, scratch)
		if err != nil {
			return nil, err
		}
		if planned.survey != nil {
			last.survey = planned.survey
			last.steps = append(last.steps, &step{&plan{launches: last.survey.launches}, op.Name(), summaryOf(op), nil})
			last = &segment{choices: d.choices}
			p.segments = append(p.segments, last)
		}
		last.steps = append(last.steps, &step{planned, op.Name(), summaryOf(op), copyOf(op)})
	}
	for _, s := range p.segments {
		if err := d.prepareSegment(s); err != nil {
			return nil, errors.Join(translate(err), p.Close())
		}
	}
	return p, nil
}

// prepareSegment brings a segment's graph up to date with the forms of its weights, and with the
// variants that may be used.
func (d *device) prepareSegment(s *segment) error {
	for !s.captured || s.choices != d.choices {
		if err := d.replan(s); err != nil || s.captured {
			return err
		}
		var launches []launch
		for _, step := range s.steps {
			launches = append(launches, step.launches...)
		}
		// Loading or capturing may wait for the GPU inside the driver, where it could hold up the rank of
		// this process that a sum is waiting for.
		if d.link != nil && len(launches) > 0 {
			if err := d.Wait(); err != nil {
				return err
			}
		}
		if err := d.load(launches); err != nil {
			return err
		}
		// A forced variant is the caller's affair.
		if d.checker != nil && d.forced == nil {
			if err := d.checker.check(s.steps); err != nil {
				return err
			}
		}
		if s.choices == d.choices && len(launches) > 0 {
			return d.capture(s)
		}
		s.captured = len(launches) == 0
	}
	return nil
}

// replan plans again the steps that adapt, if anything that they depend on has changed.
func (d *device) replan(s *segment) error {
	if s.choices == d.choices {
		return nil
	}
	for _, step := range s.steps {
		if step.again == nil {
			continue
		}
		fresh := &plan{chip: d.chip, scratch: step.scratch}
		fresh.adapt(step.again)
		if fresh.scratchBytes > step.scratchBytes {
			fresh.refuse("it needs more scratch than when it was compiled")
		}
		if fresh.problem != "" {
			return &kernels.ShapeError{Op: step.op, Problem: fresh.problem}
		}
		s.captured = s.captured && reflect.DeepEqual(step.launches, fresh.launches)
		step.launches, step.uploads = fresh.launches, fresh.uploads
	}
	s.choices = d.choices
	return nil
}

func (d *device) capture(s *segment) (err error) {
	if err := s.close(); err != nil {
		return err
	}
	s.graph, err = d.stream.Capture(func() error {
		for _, step := range s.steps {
			if err := d.launchAll(step); err != nil {
				return err
			}
		}
		return nil
	})
	s.captured = err == nil
	return err
}

func (s *segment) close() error {
	graph := s.graph
	s.graph = nil
	if graph == nil {
		return nil
	}
	return graph.Close()
}

// bind plans an op, and checks that its tensors and scratch lie in open buffers of the device.
func (p *program) bind(op kernels.Op, scratch kernels.Tensor) (*plan, error) {
	planned, err := p.device.plan(op, addressOf(scratch))
	if err != nil {
		return nil, err
	}
	operands := kernels.Operands(op)
	if planned.scratchBytes > 0 {
		if scratch.DType != kernels.Byte || int64(scratch.Cols) < planned.scratchBytes {
			planned.refuse("it needs %d bytes of scratch, but was given %v", planned.scratchBytes, scratch)
		}
		if scratch.Offset < 0 || scratch.Offset%scratchAlignment != 0 ||
			scratch.Buffer != nil && scratch.Offset+int64(scratch.Cols) > scratch.Buffer.Size() {
			planned.refuse("the scratch (%v at offset %d) must lie inside its buffer, on a %d-byte boundary",
				scratch, scratch.Offset, scratchAlignment)
		}
		operands = append(operands, kernels.Operand{Name: "the scratch", Tensor: &scratch})
	}
	for _, operand := range operands {
		if b, ok := operand.Tensor.Buffer.(*buffer); ok && b.device == p.device && b.isOpen() {
			p.buffers[b] = true
		} else {
			planned.refuse("%s lies in no open buffer of this device", operand.Name)
		}
	}
	if planned.problem != "" {
		return nil, &kernels.ShapeError{Op: op.Name(), Problem: planned.problem}
	}
	return planned, nil
}

// load finds the kernels of the launches, and first compiles the modules that no earlier program used.
func (d *device) load(launches []launch) error {
	var missing []launch
	for _, l := range launches {
		if d.modules[l.module()] == nil {
			missing = append(missing, l)
		}
	}
	binaries, err := d.compileModules(d.compiler, missing)
	if err != nil {
		return err
	}
	for name, binary := range binaries {
		d.digests[name] = sha256.Sum256(binary.Cubin)
		if d.modules[name], err = d.context.Load(binary); err != nil {
			return fmt.Errorf("loading %s: %w", name, err)
		}
	}
	for _, l := range launches {
		key := [2]string{l.module(), l.kernel}
		if d.functions[key] != nil {
			continue
		}
		if d.functions[key], err = d.modules[key[0]].Function(l.kernel); err != nil {
			return fmt.Errorf("loading %s: %w", key[0], err)
		}
	}
	return nil
}

func (d *device) launchAll(s *step) error {
	for _, l := range s.launches {
		if err := d.launch(l); err != nil {
			return fmt.Errorf("%s: %s: %w", s.description, l.module(), err)
		}
	}
	return nil
}

func (d *device) launch(l launch) error {
	shape := cuda.Shape{
		Grid:   cuda.Dim{X: l.grid.x, Y: l.grid.y, Z: l.grid.z},
		Block:  cuda.Dim{X: l.block.x, Y: l.block.y, Z: l.block.z},
		Shared: l.shared,
	}
	return d.stream.Launch(d.functions[[2]string{l.module(), l.kernel}], shape, l.arguments...)
}

// summaryOf gives an op's name and the shapes of its first few tensors.
func summaryOf(op kernels.Op) string {
	const most = 8
	operands := kernels.Operands(op)
	var shapes []string
	for _, operand := range operands[:min(len(operands), most)] {
		shapes = append(shapes, fmt.Sprint(operand.Name, " ", *operand.Tensor))
	}
	return fmt.Sprintf("%s (%s)", op.Name(), strings.Join(shapes, ", "))
}

func (p *program) Run() error {
	if p.closed || p.device.closed {
		return errors.New("the program is closed")
	}
	if err := p.device.broken(); err != nil {
		return err
	}
	for b := range p.buffers {
		if !b.isOpen() {
			return errors.New("the program uses a buffer that is closed")
		}
	}
	for _, s := range p.segments {
		if err := p.runSegment(s); err != nil {
			return translate(err)
		}
	}
	return nil
}

func (p *program) runSegment(s *segment) error {
	d := p.device
	if err := d.prepareSegment(s); err != nil || s.graph == nil {
		return err
	}
	// Only a step that follows a survey has uploads, and it is the first.
	for _, u := range s.steps[0].uploads {
		if err := u.to.Buffer.Write(u.to.Offset, u.data); err != nil {
			return err
		}
	}
	if err := d.replay(s); err != nil || s.survey == nil {
		return err
	}
	return d.chooseForms(s.survey, p.scratch)
}

// chooseForms waits for a census, and notes each matrix's form in the buffer that holds it.
func (d *device) chooseForms(s *survey, scratch kernels.Tensor) error {
	records := make([]uint16, s.records)
	if err := scratch.Buffer.Read(scratch.Offset, element.Bytes(records)); err != nil {
		return err
	}
	for _, w := range s.weights {
		count := censusTiles(w.Mask.Rows, w.Mask.Cols)
		counted := newCensus(w.Mask.Rows, w.Mask.Cols, records[:count])
		records = records[count:]
		w.Packed.Buffer.(*buffer).packings[packedKeyOf(w)] = packing{counted, d.chooseForm(counted)}
	}
	d.choices++
	return nil
}

func (p *program) Close() error {
	p.closed = true
	var err error
	for _, s := range p.segments {
		err = errors.Join(err, s.close())
	}
	return err
}

// copyOf guards against a caller that reuses an op once it is compiled.
func copyOf(op kernels.Op) kernels.Op {
	copied := reflect.New(reflect.TypeOf(op).Elem())
	copied.Elem().Set(reflect.ValueOf(op).Elem())
	return copied.Interface().(kernels.Op)
}
