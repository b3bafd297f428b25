package nn

import (
	"fmt"
	"slices"

	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/nn/internal/store"
	"github.com/espalier/espalier/nn/safetensors"
)

// Storage says how a session holds one matrix. The zero value is masked storage, which has room for any mask.
type Storage struct {
	Kind kernels.Storage
	// Kept is how many weights the matrix starts with. Starting values are scaled for that density, and kept storage
	// has room for no more. In masked storage, 0 stands for all.
	Kept int64
	// Mask optionally gives those weights, row by row, and then narrows the mask of [Session.LoadModel] too. Without it
	// they are drawn at random, with equally many in each row.
	Mask func() ([]bool, error)
	// Fixed promises that the mask never changes, which spares the room for the packed forms of sparser ones.
	Fixed bool
	// Noise makes a graph for training compute with a random sample of the matrix, and learns how much noise each weight
	// can bear. The matrix is then in masked storage, and its [Session.NoiseLevels] take as much memory again.
	Noise kernels.Noise

	// These are for a matrix that is not trained.
	dtype        kernels.DType
	values, mask safetensors.Location // if they lie in a file as the kernels read them
	quantized    quantizedParts
}

// StorageIn returns the least storage for a matrix as it is in a file. If the matrix is not trained, it also stays in the
// file's element type, and on the CPU in the file itself. That must then be open until the session has loaded it.
func StorageIn(file Weights, p *Parameter) (Storage, error) {
	mask, err := store.ReadMask(file, p.name, p.rows, p.cols)
	if err != nil {
		return Storage{}, err
	}
	s := Storage{Kind: kernels.Kept, Kept: mask.Count(), Fixed: true, quantized: quantizedIn(file, p.name)}
	if s.Kept == p.Size() {
		s.Kind = kernels.Dense
	}
	info, _ := file.Lookup(p.name)
	s.dtype = map[safetensors.DType]kernels.DType{
		safetensors.F32: kernels.Float32, safetensors.BF16: kernels.BFloat16, safetensors.F16: kernels.Float16,
	}[info.DType]
	source, located := file.(*safetensors.File)
	if !located || s.dtype == 0 {
		return s, nil
	}
	size, packed := int64(info.DType.Size()), s.Kind == kernels.Kept
	at, found := source.Locate(p.name)
	if found && at.Size == s.Kept*size && s.Kept > 0 && at.Offset%size == 0 && (packed || int64(p.cols)*size%16 == 0) {
		s.values = at
	}
	if at, found := source.Locate(MaskPrefix + p.name); found && packed && at.Offset%4 == 0 && p.cols%32 == 0 {
		s.mask = at
	}
	return s, nil
}

// MaskIn returns, row by row, which weights of a matrix a file keeps. Without a file, all are kept.
func MaskIn(file Weights, p *Parameter) ([]bool, error) {
	if file == nil {
		return slices.Repeat([]bool{true}, int(p.Size())), nil
	}
	mask, err := store.ReadMask(file, p.name, p.rows, p.cols)
	if err != nil {
		return nil, err
	}
	return mask.Bools(), nil
}

// StorageOf is [StorageIn] for every matrix of a model.
func StorageOf(file Weights, set *Parameters) (map[*Parameter]Storage, error) {
	all := map[*Parameter]Storage{}
	for _, p := range set.list {
		if p.IsMatrix() {
			var err error
			if all[p], err = StorageIn(file, p); err != nil {
				return nil, err
			}
		}
	}
	return all, nil
}

// SuitStorage returns storage as it is best on a device. A GPU is fastest with a lasting dense copy of each matrix, so there
// kept storage gives way to masked, unless it saves an eighth of the weights, or traffic between the ranks of a group.
func SuitStorage(storage map[*Parameter]Storage, device kernels.Info, inGroup bool) map[*Parameter]Storage {
	var size, kept int64
	for p, s := range storage {
		if s.Kind == kernels.Kept {
			size, kept = size+p.Size(), kept+s.Kept
		}
	}
	suited := map[*Parameter]Storage{}
	for p, s := range storage {
		if s.Kind == kernels.Kept && !device.PrefersKept && !inGroup && 8*kept > 7*size {
			s.Kind = kernels.Masked
		}
		suited[p] = s
	}
	return suited
}

// State returns the tensors of p, for ops given to [Graph.Record]. When such an op writes weights or
// masks, the session zeroes the pruned weights and packs the rest before they are next used. Ops and
// reads find the gradient free of any loss scale. To change a mask in kept storage, use [Graph.EditMask].
// With a group, the moments are left out.
func (s *Session) State(p *Parameter) kernels.Parameter {
	if h := s.heldOf(p); h != nil {
		return h.State()
	}
	return kernels.Parameter{}
}

func (s *Session) heldOf(p *Parameter) *held {
	if s.parts[p] == nil {
		s.fail(fmt.Errorf("parameter %q was not in the session's set when the session was made", p.name))
	}
	return s.parts[p]
}

// Snapshot plans a copy of every trained parameter, which follows its mask and is saved with the training state. It
// counts toward the line of the plan named by purpose. The graphs take the copy, and put it back.
func (s *Session) Snapshot(purpose string) (take, restore *Graph) {
	take, restore = s.Graph(GraphOptions{Name: "snapshot"}), s.Graph(GraphOptions{Name: "rewind"})
	for _, b := range s.modelBlocks {
		if b.Grad.IsZero() && s.options.Optimizer != nil {
			continue
		}
		copied := s.region(purpose).place(purpose, b.NewArray())
		b.Copies = append(b.Copies, store.Array{Prefix: "state/snapshot/", Tensor: copied})
		take.Record(&kernels.Copy{X: b.Values, Out: copied})
		restore.Record(&kernels.Copy{X: copied, Out: b.Values})
	}
	return take, restore
}
