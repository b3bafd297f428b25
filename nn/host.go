package nn

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"gorgonia.org/tensor"

	"github.com/espalier/espalier/internal/bitmask"
	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/nn/internal/store"
)

// ready returns an error unless p is one of the session's parameters and its tensors are settled.
func (s *Session) ready(p *Parameter) error {
	if err := s.checkParameter(p); err != nil {
		return err
	}
	return s.settle()
}

func (s *Session) checkParameter(p *Parameter) error {
	if p == nil {
		return errors.New("the parameter is nil")
	}
	if s.parts[p] == nil {
		return fmt.Errorf("parameter %q belongs to another model", p.name)
	}
	return cmp.Or(s.running(), s.parts[p].refuseQuantized())
}

// Weights returns a copy of p's values, as float32. Pruned ones are zero.
func (s *Session) Weights(p *Parameter) (*tensor.Dense, error) {
	if err := s.ready(p); err != nil {
		return nil, err
	}
	return s.parts[p].readDense(s.parts[p].Block.Values)
}

// Gradient returns a copy of the gradient that has accumulated for p since the last update.
func (s *Session) Gradient(p *Parameter) (*tensor.Dense, error) {
	if err := s.ready(p); err != nil {
		return nil, err
	}
	if s.options.Optimizer == nil {
		return nil, errNoOptimizer
	}
	if s.State(p).Grad.IsZero() {
		return nil, fault.Input("%s is frozen, and has no gradient", p.name)
	}
	if err := s.resolveAlone(); err != nil {
		return nil, err
	}
	return s.parts[p].readDense(s.parts[p].Block.Grad)
}

// Mask returns a copy of a matrix's mask, as bools that are true for kept weights.
func (s *Session) Mask(p *Parameter) (*tensor.Dense, error) {
	if err := s.checkMatrix(p); err != nil {
		return nil, err
	}
	mask, err := s.parts[p].Mask()
	if err != nil {
		return nil, err
	}
	return tensor.New(tensor.WithShape(p.Shape()...), tensor.WithBacking(mask.Bools())), nil
}

// SetWeights replaces p's values with float32 ones of its shape. Pruned weights stay zero.
func (s *Session) SetWeights(p *Parameter, values tensor.Tensor) error {
	if err := s.checkParameter(p); err != nil {
		return err
	}
	data, err := elements[float32](p.name, values, p.Shape())
	if err != nil {
		return err
	}
	if err := s.prepareAccess(p); err != nil {
		return err
	}
	return s.parts[p].writeFloats(func(index int, row []float32) { copy(row, data[index*p.cols:]) })
}

// SetMask replaces a matrix's mask with bools of its shape, true for kept. A weight that comes back
// starts from zero. A nil mask keeps all. The matrix's [Storage] must have room for it.
func (s *Session) SetMask(p *Parameter, mask tensor.Tensor) error {
	if err := s.checkMatrix(p); err != nil {
		return err
	}
	h, packed := s.parts[p], bitmask.Full(p.rows, p.cols)
	if mask != nil {
		kept, err := elements[bool]("the mask of "+p.name, mask, p.Shape())
		if err != nil {
			return err
		}
		packed = bitmask.FromBools(p.rows, p.cols, kept)
	}
	if err := s.prepareAccess(p); err != nil {
		return err
	}
	if h.Block.Storage() == kernels.Masked {
		// What the old mask hides must be gone before the new one shows it.
		ops := append(s.sharding.maskOps(h.Block), &kernels.ApplyMask{Parameters: []kernels.Parameter{h.State()}})
		if err := s.runOnce(s.bindAll(ops)...); err != nil {
			return err
		}
	}
	return h.SetMask(packed)
}

// prepareAccess is all that the host needs before it writes p. To settle the session for each parameter in turn
// would be slow.
func (s *Session) prepareAccess(p *Parameter) error {
	if err := cmp.Or(s.sharding.requireWholeGradient(), s.draw()); err != nil || !s.repacker.stale || s.parts[p].Block.Storage() != kernels.Kept {
		return err
	}
	return s.repacker.recount()
}

func (s *Session) checkMatrix(p *Parameter) error {
	if err := s.checkParameter(p); err != nil {
		return err
	}
	if !p.IsMatrix() {
		return fault.Input("%s is a vector, and only matrices have masks", p.name)
	}
	return nil
}

// readDense copies a float tensor to the host.
func readDense(t kernels.Tensor, shape []int) (*tensor.Dense, error) {
	return gatherRows(t.DType, shape, func(use store.Visitor) error { return store.ReadRows(t, use) })
}

// readDense copies the parameter in one of its block's arrays to the host.
func (h *held) readDense(array kernels.Tensor) (*tensor.Dense, error) {
	return gatherRows(array.DType, h.Shape(), func(use store.Visitor) error { return h.Read(array, use) })
}

func gatherRows(dtype kernels.DType, shape []int, read func(store.Visitor) error) (*tensor.Dense, error) {
	values, stored := make([]float32, tensor.Shape(shape).TotalSize()), store.FileTypes[dtype]
	err := read(func(index int, row []byte) error {
		cols := len(row) / stored.Size()
		stored.Decode(values[index*cols:][:cols], row)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return tensor.New(tensor.WithShape(shape...), tensor.WithBacking(values)), nil
}

// elements returns the content of a host tensor in row-major order, whatever view of memory it is.
func elements[T any](name string, t tensor.Tensor, shape []int) ([]T, error) {
	if t == nil {
		return nil, fault.Input("%s: no tensor was given", name)
	}
	if !slices.Equal(t.Shape(), shape) {
		return nil, fault.Input("%s: the tensor has the shape %v, but must have %v", name, []int(t.Shape()), shape)
	}
	if t.RequiresIterator() || t.DataOrder().IsColMajor() {
		return gatherElements[T](name, t)
	}
	switch data := t.Data().(type) {
	case []T:
		return data[:t.Size()], nil
	case T:
		return []T{data}, nil
	}
	return nil, wrongType[T](name, t)
}

func gatherElements[T any](name string, t tensor.Tensor) ([]T, error) {
	data, ok := t.Data().([]T)
	if !ok {
		return nil, wrongType[T](name, t)
	}
	ordered := make([]T, 0, t.Size())
	indexes := t.Iterator()
	for index, err := indexes.Start(); err == nil; index, err = indexes.Next() {
		ordered = append(ordered, data[index])
	}
	return ordered, nil
}

func wrongType[T any](name string, t tensor.Tensor) error {
	var want T
	return fault.Input("%s: the tensor holds %v, but must hold %T", name, t.Dtype(), want)
}
