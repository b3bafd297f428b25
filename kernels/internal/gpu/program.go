//go:build cuda

package gpu

import (
	"errors"
	"fmt"
	"strings"

	"github.com/espalier/espalier/cuda"
	"github.com/espalier/espalier/kernels"
)

// A program is one CUDA graph.
type program struct {
	device  *device
	graph   *cuda.Graph      // nil if there is nothing to launch
	buffers map[*buffer]bool // those whose addresses the graph holds
	closed  bool
}

func (d *device) Compile(ops []kernels.Op, scratch kernels.Tensor) (kernels.Program, error) {
	if d.closed {
		return nil, errors.New("the device is closed")
	}
	p := &program{device: d, buffers: map[*buffer]bool{}}
	var launches []launch
	var owners []kernels.Op
	for _, op := range ops {
		planned, err := p.bind(op, scratch)
		if err != nil {
			return nil, err
		}
		for _, l := range planned {
			launches, owners = append(launches, l), append(owners, op)
		}
	}
	if len(launches) == 0 {
		return p, nil
	}
	if err := d.load(launches); err != nil {
		return nil, translate(err)
	}
	var err error
	p.graph, err = d.stream.Capture(func() error {
		for i, l := range launches {
			if err := d.launch(l); err != nil {
				return fmt.Errorf("%s: %s: %w", describe(owners[i]), l.module(), err)
			}
		}
		return nil
	})
	if err != nil {
		return nil, translate(err)
	}
	return p, nil
}

// bind plans an op, and checks that its tensors and scratch lie in open buffers of the device.
func (p *program) bind(op kernels.Op, scratch kernels.Tensor) ([]launch, error) {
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
	return planned.launches, nil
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

func (d *device) launch(l launch) error {
	shape := cuda.Shape{
		Grid:   cuda.Dim{X: l.grid.x, Y: l.grid.y, Z: l.grid.z},
		Block:  cuda.Dim{X: l.block.x, Y: l.block.y, Z: l.block.z},
		Shared: l.shared,
	}
	return d.stream.Launch(d.functions[[2]string{l.module(), l.kernel}], shape, l.arguments...)
}

// describe gives an op's name and the shapes of its first few tensors.
func describe(op kernels.Op) string {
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
	for b := range p.buffers {
		if !b.isOpen() {
			return errors.New("the program uses a buffer that is closed")
		}
	}
	if p.graph == nil {
		return nil
	}
	return translate(p.device.stream.Replay(p.graph))
}

func (p *program) Close() error {
	p.closed = true
	if p.graph == nil {
		return nil
	}
	return p.graph.Close()
}
