package cpu

// #include "ops.h"
import "C"

import "github.com/espalier/espalier/kernels"

func init() {
	register(func(p *program, op *kernels.Pack) C.struct_call {
		return call(p, &C.espalier_pack, p.packing(op.Weights))
	}, nil)
}

// PackedBytes is room for the sparse forms of packed.h, which take 5 bytes a kept weight each, or 3 in pairs of bf16. It is
// at most 3.3 bytes a weight, in which both fit from 70% sparsity, or from 50%; below that limit it holds whatever forms a
// mask can have. Dense kernels read the values themselves, and so do small matrices.
func (d *device) PackedBytes(w kernels.Weights, use kernels.Use) int64 {
	const (
		narrowest        = 16
		headers, padding = 64 * 12, 4 * 256 // of a tile's groups: their bytes, and the most weights that they are padded by
	)
	forms, keptBytes, densest := int64(1), int64(5), 0.42 // that a form is used for
	if d.machine.pairing != C.PAIRING_NONE {
		keptBytes = 3
	}
	if use.Backward {
		forms = 2
		if d.machine.fast_loads {
			densest = 0.57
		}
	}
	rows, cols := w.Shape()
	size, kept := int64(rows)*int64(cols), int64(w.Values.Rows)*int64(w.Values.Cols)
	if w.Storage() == kernels.Dense || w.IsQuantized() || min(rows, cols) < narrowest ||
		w.Storage() == kernels.Kept && !use.Pruning && float64(kept) > densest*float64(size) {
		return 0
	}
	form := keptBytes*kept + (headers+keptBytes*padding)*int64(tiles(w.Mask))
	return min(size*33/10, packedHeaderBytes(w.Mask)+forms*form)
}

func packedHeaderBytes(mask kernels.Tensor) int64 {
	return C.sizeof_struct_packed + 16*int64(tiles(mask))
}

func tiles(m kernels.Tensor) int {
	return divideUp(m.Rows, C.SPARSE_TILE) * divideUp(m.Cols, C.SPARSE_TILE)
}

// weights converts a matrix with its packed form, which holds as many sparse forms as it has room for.
func (p *program) weights(w kernels.Weights) C.struct_weights {
	converted := stored(w)
	if !w.Packed.IsZero() && !w.Mask.IsZero() {
		p.requireBytes("the packed form", w.Packed, packedHeaderBytes(w.Mask))
		converted.packed, converted.packed_bytes = (*C.struct_packed)(address(w.Packed)), C.int64_t(w.Packed.Cols)
	}
	return converted
}

// packing lists the tiles of the matrices that have a packed form.
func (p *program) packing(list []kernels.Weights) C.struct_packing {
	var (
		weights []C.struct_weights
		pieces  []C.struct_piece
	)
	for _, w := range list {
		if converted := p.weights(w); converted.packed != nil {
			for tile := range tiles(w.Mask) {
				pieces = append(pieces, C.struct_piece{part: C.int32_t(len(weights)), first: C.int32_t(tile)})
			}
			weights = append(weights, converted)
		}
	}
	return C.struct_packing{
		weights: hold(p, weights...), count: C.int32_t(len(weights)),
		tiles: C.struct_pieces{items: hold(p, pieces...), count: C.int32_t(len(pieces))},
	}
}
