package nn

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"

	"github.com/espalier/espalier/kernels"
)

// cloneOp copies an op, so that its tensors can be moved while the original's stay.
func cloneOp(op kernels.Op) kernels.Op {
	clone := reflect.New(reflect.TypeOf(op).Elem())
	clone.Elem().Set(reflect.ValueOf(op).Elem())
	cloneLists(clone.Elem())
	return clone.Interface().(kernels.Op)
}

func cloneLists(v reflect.Value) {
	switch {
	case v.Kind() == reflect.Struct:
		for i := range v.NumField() {
			cloneLists(v.Field(i))
		}
	case v.Kind() == reflect.Slice && v.CanSet():
		v.Set(reflect.AppendSlice(reflect.MakeSlice(v.Type(), 0, v.Len()), v))
	}
}

// bind returns a copy of op on the device's own buffers.
func (s *Session) bind(op kernels.Op) kernels.Op {
	op = cloneOp(op)
	for _, operand := range kernels.Operands(op) {
		at := slotOf(*operand.Tensor)
		*operand.Tensor = s.fallback.typed(*operand.Tensor).At(at.region.buffer, at.offset+operand.Tensor.Offset)
	}
	return op
}

func (s *Session) bindAll(ops []kernels.Op) (bound []kernels.Op) {
	for _, op := range ops {
		bound = append(bound, s.bind(op))
	}
	return bound
}

func (g *Graph) boundOps() []kernels.Op {
	ops := make([]kernels.Op, len(g.steps))
	for i, step := range g.steps {
		ops[i] = g.session.bind(step.op)
	}
	return ops
}

func (g *Graph) compile() (err error) {
	s := g.session
	if len(g.steps) == 0 {
		return nil
	}
	ops, scratch := g.boundOps(), s.arena.bytes(0, cmp.Or(g.source, g).scratch)
	if s.options.Debug && g.source == nil {
		g.program, err = s.closeLater(g.compileDebug(ops, scratch))
		return err
	}
	g.program, err = s.closeLater(s.compileOps(ops, scratch))
	if err != nil || !g.learns || g.writesModel {
		return err
	}
	if s.options.Group != nil {
		return g.compilePieces(ops, scratch)
	}
	g.withUpdate, err = s.closeLater(s.compileOps(append(ops, s.updater.graph.boundOps()...), scratch))
	return err
}

// compileOps compiles bound ops. In bf16 there is no range left to check.
func (s *Session) compileOps(ops []kernels.Op, scratch kernels.Tensor) (kernels.Program, error) {
	if s.Precision() != kernels.FP16 {
		ops = slices.DeleteFunc(slices.Clone(ops), isRangeCheck)
	}
	if slices.ContainsFunc(ops, isCollective) {
		return s.compileSequence(ops, scratch)
	}
	return s.device.Compile(ops, scratch)
}

// closeLater notes a program that has compiled, to close it with the session.
func (s *Session) closeLater(program kernels.Program, err error) (kernels.Program, error) {
	if err != nil {
		return nil, err
	}
	s.programs = append(s.programs, program)
	return program, nil
}

// launch runs the program once.
func (g *Graph) launch() error {
	if g.program == nil {
		return fmt.Errorf("%s computes nothing: it has no loss, output or op with a lasting effect", g.name)
	}
	g.session.lastRun = g
	if err := g.program.Run(); err != nil {
		return err
	}
	return g.retryInBF16()
}

// launchOn is launch, on inputs that were fed earlier.
func (g *Graph) launchOn(inputs []byte) error {
	if err := g.inputs.slot.Write(0, inputs); err != nil {
		return err
	}
	return g.launch()
}
