package cpu

// #include "ops.h"
import "C"

import "github.com/espalier/espalier/kernels"

func init() {
	register(func(p *program, op *kernels.Select) C.struct_call {
		var (
			parts  []C.struct_select_part
			groups []C.struct_pieces
			masks  []kernels.Tensor // of the group so far
		)
		for i, part := range op.Parts {
			parts = append(parts, C.struct_select_part{scored: scored(op.Scoring, part.Scored), protect: matrix(part.Protect)})
			masks = append(masks, part.Mask)
			if next := i + 1; next == len(op.Parts) || op.Parts[next].Group != part.Group {
				groups, masks = append(groups, p.pieces(masks, next-len(masks))), nil
			}
		}
		return exactCall(p, &C.espalier_select, C.struct_select{
			parts: hold(p, parts...), groups: hold(p, groups...), group_count: C.int32_t(len(groups)),
			counts: (*C.int64_t)(address(op.Counts)), scales: floats(op.Scales), grow: C.bool(op.Grow),
		})
	}, nil)
}
