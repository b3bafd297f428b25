package cpu

// #include "ops.h"
import "C"

import "github.com/espalier/espalier/kernels"

func init() {
	register(func(p *program, op *kernels.Compact) C.struct_call {
		parameters := p.parameters(op.Parameters, func(one kernels.Parameter) kernels.Parameter {
			one.Weights = kernels.Weights{Mask: one.Mask}
			return one
		})
		return call(p, &C.espalier_compact, C.struct_compact{parameters: parameters, undo: C.bool(op.Undo)})
	}, nil)
}

func starts(t kernels.Tensor) *C.int64_t { return (*C.int64_t)(address(t)) }

// bands cuts the matrices that may be compact into rows of tiles.
func (p *program) bands(list []kernels.Parameter) C.struct_pieces {
	var bands []C.struct_piece
	for i, one := range list {
		for row := 0; row < one.Grad.Rows && !one.Starts.IsZero(); row += C.SPARSE_TILE {
			end := min(row+C.SPARSE_TILE, one.Grad.Rows)
			bands = append(bands, C.struct_piece{part: C.int32_t(i), first: C.int32_t(row), end: C.int32_t(end)})
		}
	}
	return C.struct_pieces{items: hold(p, bands...), count: C.int32_t(len(bands))}
}
