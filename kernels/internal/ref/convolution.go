package ref

import "github.com/espalier/espalier/kernels"

func init() {
	register(unfold)
	register(unfoldGrad)
}

// eachCopy visits each live element of an unfolded matrix that is a copy, with the cell of its original.
func eachCopy(owners []int32, width, cols int, visit func(unfolded, original cell)) {
	for r, owner := range owners {
		for k := range width {
			if from := r + k - (width-1)/2; from >= 0 && from < len(owners) && owners[from] == owner {
				for c := range cols {
					visit(cell{r, c*width + k}, cell{from, c})
				}
			}
		}
	}
}

func unfold(_ *device, op *kernels.Unfold) error {
	x, out, rows := floats(op.X), floats(op.Out), liveRows(op.Live, op.X.Rows)
	for r, c := range cells(op.Out.RowRange(0, rows)) {
		out.set(r, c, 0)
	}
	eachCopy(vector[int32](op.Owners)[:rows], op.Width, op.X.Cols, func(to, from cell) {
		out.set(to.row, to.col, x.at(from.row, from.col))
	})
	return nil
}

func unfoldGrad(_ *device, op *kernels.UnfoldGrad) error {
	dOut, dx, rows, cols := floats(op.DOut), floats(op.DX), liveRows(op.Live, op.DX.Rows), op.DX.Cols
	sums := make([]float64, rows*cols)
	eachCopy(vector[int32](op.Owners)[:rows], op.Width, cols, func(from, to cell) {
		sums[to.row*cols+to.col] += dOut.at(from.row, from.col)
	})
	for at, sum := range sums {
		dx.put(at/cols, at%cols, sum, op.Accumulate)
	}
	return nil
}
