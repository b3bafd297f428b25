package ref

import "github.com/espalier/espalier/kernels"

func init() { register(sumRows) }

func sumRows(_ *device, op *kernels.Sum) error {
	sums := floats(op.Out).row(0)
	for r := range liveRows(op.Live, op.X.Rows) {
		addScaled(sums, 1, floats(op.X).row(r))
	}
	floats(op.Out).setRow(0, sums)
	return nil
}
