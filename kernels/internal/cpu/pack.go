package cpu

// #include "ops.h"
import "C"

import "github.com/espalier/espalier/kernels"

func init() {
	register(func(p *program, op *kernels.Pack) C.struct_call {
		list := make([]kernels.Parameter, len(op.Weights))
		for i, w := range op.Weights {
			list[i].Weights = w
		}
		return call(p, &C.espalier_pack, p.packing(list))
	}, nil)
}

// PackedBytes is room for the sparse forms of packed.h, which take 5 bytes a kept weight each: both
// fit from about 80% sparsity. Dense kernels read the values themselves, and so do small matrices.
func (d *device) PackedBytes(rows, cols int, masked bool) int64 {
	const narrowest = 16
	if !masked || min(rows, cols) < narrowest {
		return 0
	}
	return int64(rows) * int64(cols) * 21 / 10
}

func tiles(m kernels.Tensor) int {
	return divideUp(m.Rows, C.SPARSE_TILE) * divideUp(m.Cols, C.SPARSE_TILE)
}

func (p *program) weights(w kernels.Weights) C.struct_weights {
	need := p.device.PackedBytes(w.Values.Rows, w.Values.Cols, !w.Mask.IsZero())
	converted := C.struct_weights{values: matrix(w.Values), mask: matrix(w.Mask), packed_bytes: C.int64_t(need)}
	if need > 0 && !w.Packed.IsZero() {
		p.requireBytes("the packed form", w.Packed, need)
		converted.packed = (*C.struct_packed)(address(w.Packed))
	}
	return converted
}

// packing lists the tiles of the matrices that have a packed form.
func (p *program) packing(list []kernels.Parameter) C.struct_packing {
	var (
		weights []C.struct_weights
		pieces  []C.struct_piece
	)
	for _, w := range list {
		if converted := p.weights(w.Weights); converted.packed != nil {
			converted.starts = starts(w.Starts)
			for tile := range tiles(w.Values) {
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
