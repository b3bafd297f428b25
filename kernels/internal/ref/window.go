package ref

import "github.com/espalier/espalier/kernels"

func init() { register(window) }

func window(_ *device, op *kernels.Window) error {
	x, out := floats(op.X), floats(op.Out)
	for r, c := range cells(op.Out.RowRange(0, liveRows(op.Live, op.X.Rows))) {
		from, value := op.First+c, 0.0
		if !op.Index.IsZero() {
			from += int(vector[int32](op.Index)[r])
		}
		if from >= 0 && from < op.X.Cols {
			value = x.at(r, from)
		}
		out.put(r, c, value, op.Accumulate)
	}
	return nil
}
