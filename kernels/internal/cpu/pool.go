package cpu

// #include "ops.h"
import "C"

import "github.com/espalier/espalier/kernels"

func init() {
	register(func(p *program, op *kernels.Pool) C.struct_call {
		p.requireTasks(op.Alive.Rows, op.Alive.Cols, "blocks down", "across")
		return exactCall(p, &C.espalier_pool, C.struct_blocks{
			scored: scored(op.Scoring, op.Scored), rows: C.int32_t(op.Block.Rows), cols: C.int32_t(op.Block.Cols),
			squares: C.bool(op.Squares), sums: matrix(op.Sums), alive: matrix(op.Alive),
		})
	}, nil)
	register(func(p *program, op *kernels.Spread) C.struct_call {
		return call(p, &C.espalier_spread, C.struct_blocks{
			scored: C.struct_scored{mask: matrix(op.Mask)}, rows: C.int32_t(op.Block.Rows), cols: C.int32_t(op.Block.Cols),
			alive: matrix(op.Alive),
		})
	}, nil)
}
