package cpu

// #include "lstm.h"
import "C"

import "github.com/espalier/espalier/kernels"

func init() {
	register(func(p *program, op *kernels.LSTMCell) C.struct_call {
		step := lstmStep(op.LSTMStep, op.Recurrent, op.Hidden, op.Cell, op.Out)
		step.hidden_before = matrix(op.HiddenBefore)
		return call(p, &C.espalier_lstm_cell, step)
	}, nil)
	register(func(p *program, op *kernels.LSTMCellGrad) C.struct_call {
		return call(p, &C.espalier_lstm_cell_grad, lstmStep(op.LSTMStep, op.DRecurrent, op.DHidden, op.DCell, op.DOut))
	}, nil)
}

func lstmStep(step kernels.LSTMStep, recurrent, hidden, cell, out kernels.Tensor) C.struct_lstm {
	return C.struct_lstm{
		live: live(step.Live), first: integers(step.First), offset: C.int32_t(step.Offset),
		gates: matrix(step.Gates), cell_before: matrix(step.CellBefore),
		recurrent: matrix(recurrent), hidden: matrix(hidden), cell: matrix(cell), out: matrix(out),
	}
}
