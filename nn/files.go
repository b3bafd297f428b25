package nn

import (
	"cmp"
	"encoding/binary"
	"io"
	"iter"
	"math"
	"slices"

	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/nn/internal/store"
	"github.com/espalier/espalier/nn/safetensors"
)

// MaskPrefix goes before a matrix's name to name its mask in a file: U8 [rows, ⌈columns/8⌉], in which
// bit c%8 of byte c/8 is set if column c is kept.
const MaskPrefix = store.MaskPrefix

const countersName, scalingName = "state/counters", "state/loss_scale"

// Weights are stored tensors by name, such as those of a [safetensors.File].
type Weights interface {
	Lookup(name string) (info safetensors.Info, found bool)
	// Rows yields a tensor's bytes, as [safetensors.File.Rows] does.
	Rows(name string) iter.Seq2[[]byte, error]
}

// ModelTensors lists the weights and masks for [safetensors.Write], which reads them from the device
// a piece at a time. Weights are float32 and go by their parameters' names, and pruned ones are zero.
func (s *Session) ModelTensors() (tensors []safetensors.Tensor, err error) {
	if err := s.settleForHost(); err != nil {
		return nil, err
	}
	for _, p := range s.parameters.list {
		h := s.parts[p]
		tensors = append(tensors, h.Whole(h.Block.Saved()[0]))
	}
	return append(tensors, s.maskTensors()...), nil
}

// settleForHost comes before the host reads all the parameters.
func (s *Session) settleForHost() error {
	for _, p := range s.parameters.list {
		if err := s.checkParameter(p); err != nil {
			return err
		}
	}
	return s.settle()
}

func (s *Session) maskTensors() (masks []safetensors.Tensor) {
	for _, p := range s.parameters.list {
		if p.IsMatrix() {
			masks = append(masks, s.parts[p].MaskTensor())
		}
	}
	return masks
}

// StateTensors lists all that training needs to go on from the last update: the weights and masks, the optimizer's
// moments and counters, the loss scale, and any snapshot or levels of noise. Of a matrix that has pruned weights it
// lists only the kept elements, as one row. The result does not depend on the storage.
//
// A session with a group refuses it: see [Session.GatherState].
func (s *Session) StateTensors() ([]safetensors.Tensor, error) {
	if s.sharding != nil {
		return nil, errStateInGroup
	}
	tensors, _, err := s.stateTensors()
	return tensors, err
}

// stateTensors also names the tensors that are sharded.
func (s *Session) stateTensors() (tensors []safetensors.Tensor, sharded map[string]bool, _ error) {
	if err := s.settleForHost(); err != nil {
		return nil, nil, err
	}
	sharded = map[string]bool{}
	if s.scaler != nil {
		scaling, err := s.scaler.read()
		if err != nil {
			return nil, nil, err
		}
		tensors = append(tensors, integers(scalingName, scaling))
	}
	tensors = append(tensors, integers(countersName, [2]int64{s.updater.count, s.updater.age}))
	for _, p := range s.stateful() {
		for _, array := range s.parts[p].Block.Saved() {
			tensors = append(tensors, s.parts[p].Packed(array))
			_, sharded[array.Prefix+p.name] = array.Tensor.Buffer.(*shardedMoment)
		}
	}
	// With the widest types first, every tensor is aligned.
	slices.SortStableFunc(tensors, func(a, b safetensors.Tensor) int { return cmp.Compare(b.DType.Size(), a.DType.Size()) })
	return append(tensors, s.maskTensors()...), sharded, nil
}

// integers stores an array or struct of int64.
func integers(name string, values any) safetensors.Tensor {
	return safetensors.Tensor{
		Info:  safetensors.Info{Name: name, DType: safetensors.I64, Shape: []int{binary.Size(values) / 8}},
		Write: func(w io.Writer) error { return binary.Write(w, binary.LittleEndian, values) },
	}
}

func readIntegers(file *safetensors.File, name string, values any) error {
	reader, err := file.Reader(name)
	if err != nil {
		return err
	}
	return binary.Read(reader, binary.LittleEndian, values)
}

// LoadModel reads every parameter from stored weights, in any floating-point type, with its mask if they
// have one. If a tensor is missing or has another shape, nothing changes. The fresh parameters are not read, and
// keep their starting values.
func (s *Session) LoadModel(file Weights, fresh ...*Parameter) error {
	return s.load(file, slices.DeleteFunc(s.parameters.All(), func(p *Parameter) bool { return slices.Contains(fresh, p) }), false)
}

// LoadState reads what [Session.StateTensors] listed, and drops any gradient that has accumulated.
func (s *Session) LoadState(file *safetensors.File) error {
	var counters [2]int64
	if err := readIntegers(file, countersName, &counters); err != nil {
		return fault.Input("the file holds no training state: %w", err)
	}
	// A file from another precision has no scale, and the next update finds one.
	scaling := firstScaling
	_, scaled := file.Lookup(scalingName)
	if scaled {
		err := readIntegers(file, scalingName, &scaling)
		if err != nil || scaling.Exponent < 0 || scaling.Exponent > int64(math.Ilogb(mostLossScale)) {
			return fault.Input("the file's %q is damaged: it holds %v", scalingName, scaling)
		}
	}
	if err := s.load(file, s.stateful(), true); err != nil {
		return err
	}
	s.updater.count, s.updater.age = counters[0], counters[1]
	return cmp.Or(s.DropGradients(), s.scaler.write(scaling, scaled && s.updater.count > 0))
}

// load reads the weights and masks of some parameters, or all their state.
func (s *Session) load(file Weights, parameters []*Parameter, state bool) error {
	if err := s.running(); err != nil {
		return err
	}
	arrays := func(all []store.Array) []store.Array {
		if state {
			return all
		}
		return all[:1]
	}
	for _, p := range parameters {
		if s.parts[p].isQuantized() {
			continue
		}
		for _, array := range arrays(s.parts[p].Block.Saved()) {
			if err := s.parts[p].Check(file, array); err != nil {
				return err
			}
		}
	}
	sharded := state && s.sharding != nil
	if sharded {
		if err := cmp.Or(s.DropGradients(), s.ResetOptimizer()); err != nil {
			return err
		}
	}
	if err := s.sharding.requireWholeGradient(); err != nil {
		return err
	}
	if !s.uninitialised {
		if err := s.settle(); err != nil { // The counts must suit the masks.
			return err
		}
	}
	defer func(was bool) { s.uninitialised = was }(s.uninitialised)
	s.uninitialised, s.repacker.stale = false, true
	for _, p := range parameters {
		var err error
		if h := s.parts[p]; h.isQuantized() {
			err = s.loadQuantized(h, file)
		} else {
			err = h.load(file, arrays(h.Block.Local()), !state)
		}
		if err != nil {
			return err
		}
	}
	if sharded {
		return s.sharding.loadSharded(file, parameters)
	}
	return nil
}

// load reads a parameter's mask and arrays, but for those that are mapped from the same file. With narrows, the mask
// also loses what [Storage.Mask] does not keep.
func (h *held) load(file Weights, arrays []store.Array, narrows bool) error {
	isMapped := func(name string, mapped safetensors.Location) bool {
		source, located := file.(*safetensors.File)
		if !located || h.initialised || mapped.File == nil {
			return false
		}
		at, _ := source.Locate(name)
		return at == mapped
	}
	mask, err := store.ReadMask(file, h.Name, h.Rows, h.Cols)
	if err != nil {
		return err
	}
	if narrows && h.storage.Mask != nil {
		given, err := h.givenMask()
		if err != nil {
			return err
		}
		mask.Intersect(given)
	}
	if isMapped(MaskPrefix+h.Name, h.storage.mask) {
		h.Kept = mask.Count()
	} else if err := h.SetMask(mask); err != nil {
		return err
	}
	if isMapped(h.Name, h.storage.values) {
		arrays = arrays[1:]
	}
	for _, array := range arrays {
		if err := h.Load(file, array); err != nil {
			return err
		}
	}
	h.initialised = true
	return nil
}
