package ref

import (
	"fmt"
	"reflect"

	"github.com/espalier/espalier/kernels"
)

// A binder checks what [kernels.Check] cannot know, and returns the op's work.
type binder func(d *device, op kernels.Op) (work func() error, err error)

// binders holds every op by name. Each op's file adds its own.
var binders = map[string]binder{}

// register enters the loop for one type of op.
func register[Op kernels.Op](loop func(*device, Op) error) {
	var none Op
	binders[none.Name()] = func(d *device, op kernels.Op) (func() error, error) {
		typed, ok := op.(Op)
		if !ok {
			return nil, fmt.Errorf("%s: the op is a %T, but must be a %T", op.Name(), op, none)
		}
		// The caller is free to change or reuse its op once it is compiled.
		typed = snapshot(reflect.ValueOf(typed).Elem()).Addr().Interface().(Op)
		return func() error { return loop(d, typed) }, nil
	}
}

// snapshot copies a value, with the lists in it.
func snapshot(value reflect.Value) reflect.Value {
	copied := reflect.New(value.Type()).Elem()
	copied.Set(value)
	switch value.Kind() {
	case reflect.Slice:
		copied.Set(reflect.AppendSlice(reflect.Zero(value.Type()), value))
	case reflect.Struct:
		for i := range value.NumField() {
			copied.Field(i).Set(snapshot(value.Field(i)))
		}
	}
	return copied
}

type step struct {
	name string
	work func() error
}

type program struct {
	device  *device
	steps   []step
	scratch kernels.Tensor
	buffers map[*buffer]bool
	closed  bool
}

func (d *device) Compile(ops []kernels.Op, scratch kernels.Tensor) (kernels.Program, error) {
	if d.closed {
		return nil, errClosed
	}
	p := &program{device: d, buffers: map[*buffer]bool{}}
	if scratch.Bytes() > 0 {
		if !p.adopt(scratch) || scratch.Offset%256 != 0 || scratch.Offset+scratch.Bytes() > scratch.Buffer.Size() {
			return nil, fmt.Errorf("scratch (%v at offset %d) must lie on a 256-byte boundary, in an open buffer "+
				"of this device", scratch, scratch.Offset)
		}
		p.scratch = scratch
	}
	for _, op := range ops {
		if err := p.add(op); err != nil {
			return nil, err
		}
	}
	return p, nil
}

func (p *program) add(op kernels.Op) error {
	bind, ok := binders[op.Name()]
	if !ok {
		return fmt.Errorf("the reference device has no op %q", op.Name())
	}
	if err := kernels.Check(op, p.device.operand); err != nil {
		return err
	}
	for _, operand := range kernels.Operands(op) {
		if !p.adopt(*operand.Tensor) {
			return &kernels.ShapeError{Op: op.Name(), Problem: operand.Name + " lies in no open buffer of this device"}
		}
	}
	work, err := bind(p.device, op)
	p.steps = append(p.steps, step{op.Name(), work})
	return err
}

// adopt notes that the program uses t's buffer, and reports whether it may.
func (p *program) adopt(t kernels.Tensor) bool {
	b, ok := t.Buffer.(*buffer)
	if ok {
		p.buffers[b] = true
	}
	return ok && b.device.shared == p.device.shared && b.usable()
}

func (p *program) Run() error {
	if p.closed || p.device.closed {
		return errClosed
	}
	for b := range p.buffers {
		if !b.usable() {
			return errClosed
		}
	}
	for i, step := range p.steps {
		if !p.scratch.IsZero() {
			poison(bytesOf(p.scratch)[:p.scratch.Cols])
		}
		if err := step.work(); err != nil {
			return fmt.Errorf("op %d, %s: %w", i, step.name, err)
		}
	}
	return nil
}

func (p *program) Close() error {
	p.closed = true
	return nil
}
