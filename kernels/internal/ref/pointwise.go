package ref

import "github.com/espalier/espalier/kernels"

func init() { register(pointwise) }

// opens reports whether m, as a gate, lets an element through. One that was left out always does.
func (m matrix) opens(r, c int) bool { return m.cols == 0 || m.at(r, c) > 0 }

func pointwise(_ *device, op *kernels.Pointwise) error {
	x, gate, add, out := floats(op.X), floats(op.Gate), floats(op.Add), floats(op.Out)
	for r := range liveRows(op.Live, op.X.Rows) {
		drop := dropout(op.Dropout, r)
		for c, value := range x.row(r) {
			if !gate.opens(r, c) {
				value = 0
			}
			out.set(r, c, add.at(r, c)+drop(c, value))
		}
	}
	return nil
}
