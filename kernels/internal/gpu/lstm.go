package gpu

import "github.com/espalier/espalier/kernels"

func init() {
	register(func(p *plan, op *kernels.LSTMCell) {
		p.lstmStep(op.Name(), op.LSTMStep, op.Recurrent, op.Hidden, op.Cell, op.HiddenBefore, op.Out)
	})
	register(func(p *plan, op *kernels.LSTMCellGrad) {
		p.lstmStep(op.Name(), op.LSTMStep, op.DOut, op.DHidden, op.DCell, op.DRecurrent)
	})
}

// lstmStep launches a thread for each unit of each sequence. The step's fields are the first arguments.
func (p *plan) lstmStep(kernel string, step kernels.LSTMStep, arguments ...any) {
	const threads = 256
	sequences := step.First.Cols
	p.add(launch{
		source: "lstm.cu", kernel: kernel,
		grid:  p.strideGrid(int64(sequences)*int64(step.CellBefore.Cols), threads),
		block: dim{x: threads},
		arguments: append([]any{
			liveOf(step.Live, sequences), addressOf(step.First), step.Offset, step.Gates, step.CellBefore,
		}, arguments...),
	})
}
