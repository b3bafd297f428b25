package ref

import (
	"fmt"
	"math"
	"slices"

	"github.com/espalier/espalier/kernels"
)

func init() {
	register(lstmCell)
	register(lstmCellGrad)
}

// lstmTokens returns the row of each live sequence's token.
func lstmTokens(step kernels.LSTMStep) ([]int, error) {
	var rows []int
	for sequence, first := range vector[int32](step.First)[:liveRows(step.Live, step.First.Cols)] {
		row := int(first) + step.Offset
		if row < 0 || row >= step.Gates.Rows || slices.Contains(rows, row) {
			return nil, fmt.Errorf("sequence %d is at row %d, but needs one of its own from 0 to %d",
				sequence, row, step.Gates.Rows-1)
		}
		rows = append(rows, row)
	}
	return rows, nil
}

func lstmCell(_ *device, op *kernels.LSTMCell) error {
	gates, recurrent, hidden, cell := floats(op.Gates), floats(op.Recurrent), floats(op.Hidden), floats(op.Cell)
	hiddenBefore, cellBefore, out := floats(op.HiddenBefore), floats(op.CellBefore), floats(op.Out)
	rows, err := lstmTokens(op.LSTMStep)
	for sequence, row := range rows {
		hiddenBefore.setRow(row, hidden.row(sequence))
		cellBefore.setRow(row, cell.row(sequence))
		for unit := range cell.cols {
			activate := func(gate int, function func(float64) float64) float64 {
				c := gate*cell.cols + unit
				value := function(gates.at(row, c) + recurrent.at(sequence, c))
				gates.set(row, c, value)
				return value
			}
			i, f, g, o := activate(0, logistic), activate(1, logistic), activate(2, math.Tanh), activate(3, logistic)
			after := f*cell.at(sequence, unit) + i*g
			cell.set(sequence, unit, after)
			hidden.set(sequence, unit, o*math.Tanh(after))
		}
		out.setRow(row, hidden.row(sequence))
	}
	return err
}

func lstmCellGrad(_ *device, op *kernels.LSTMCellGrad) error {
	gates, cellBefore, dOut := floats(op.Gates), floats(op.CellBefore), floats(op.DOut)
	dHidden, dCell, dRecurrent := floats(op.DHidden), floats(op.DCell), floats(op.DRecurrent)
	rows, err := lstmTokens(op.LSTMStep)
	for sequence, row := range rows {
		activations := slices.Collect(slices.Chunk(gates.row(row), dCell.cols))
		for unit, before := range cellBefore.row(row) {
			i, f, g, o := activations[0][unit], activations[1][unit], activations[2][unit], activations[3][unit]
			squashed := math.Tanh(f*before + i*g)
			dh := dHidden.at(sequence, unit) + dOut.at(row, unit)
			dc := dCell.at(sequence, unit) + dh*o*(1-squashed*squashed)
			dCell.set(sequence, unit, dc*f)
			for gate, grad := range []float64{
				dc * g * i * (1 - i), dc * before * f * (1 - f), dc * i * (1 - g*g), dh * squashed * o * (1 - o),
			} {
				gates.set(row, gate*dCell.cols+unit, grad)
			}
		}
		dRecurrent.setRow(sequence, gates.row(row))
	}
	return err
}
