package nn

import (
	"errors"
	"fmt"
	"math"

	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/nn/internal/store"
)

// poison is NaN as a float32, and as each of two 16-bit floats.
const poison = 0x7FC07FC0

// A debugProgram runs a graph one op at a time. Each slot is filled with NaN just before its life
// begins, so an op that reads what nothing wrote shows in its own output.
type debugProgram struct {
	graph    *Graph
	programs []kernels.Program
}

func (g *Graph) compileDebug(ops []kernels.Op, scratch kernels.Tensor) (kernels.Program, error) {
	s, d := g.session, &debugProgram{graph: g}
	fills := make([][]kernels.Op, len(ops))
	for _, l := range g.lives() {
		if l.slot != g.inputs.slot {
			fill := &kernels.Fill{Out: s.arena.bytes(l.slot.offset, align(l.slot.size)), Word: poison}
			fills[l.first] = append(fills[l.first], fill)
		}
	}
	for i, op := range ops {
		program, err := s.compileOps(append(fills[i], op), scratch)
		if err != nil {
			return nil, errors.Join(err, d.Close())
		}
		d.programs = append(d.programs, program)
	}
	return d, nil
}

func (d *debugProgram) Run() error {
	s := d.graph.session
	for i, program := range d.programs {
		step := d.graph.steps[i]
		err := errors.Join(program.Run(), s.device.Wait())
		for _, o := range step.operands {
			// An overflow of fp16 is routine. A real fault persists once the session falls back to bf16, and is found then.
			if err == nil && o.Access&kernels.Writes != 0 && s.Precision() != kernels.FP16 {
				err = s.checkFinite(o)
			}
		}
		if err != nil {
			return fmt.Errorf("op %d, %s in the layer %q: %w", i, step.op.Name(), step.layer, err)
		}
	}
	return nil
}

func (d *debugProgram) Close() error {
	var errs []error
	for _, program := range d.programs {
		errs = append(errs, program.Close())
	}
	return errors.Join(errs...)
}

// checkFinite looks for NaN or infinity in the live rows of a float output.
func (s *Session) checkFinite(o kernels.Operand) error {
	t, at := s.fallback.typed(*o.Tensor), slotOf(*o.Tensor)
	if t.DType != kernels.Float32 && !t.DType.IsHalf() {
		return nil
	}
	if at.rows != nil {
		before := at.skip + int(t.Offset/t.StrideBytes())
		t.Rows = min(t.Rows, max(0, at.rows.count-before))
	}
	values := make([]float32, t.Cols)
	return store.ReadRows(t, func(index int, row []byte) error {
		store.FileTypes[t.DType].Decode(values, row)
		for column, value := range values {
			if math.IsNaN(float64(value)) || math.IsInf(float64(value), 0) {
				return fmt.Errorf("its output %s has %v in row %d, column %d", o.Name, value, index, column)
			}
		}
		return nil
	})
}
