package ref

import (
	"errors"
	"slices"

	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/kernels/internal/custom"
)

func init() { register(runCustom) }

func runCustom(_ *device, op *kernels.Custom) error {
	if op.Go == nil {
		return errors.New(custom.NoGo)
	}
	for _, s := range slices.Concat(op.In, op.Out) {
		if _, err := liveSpans("Spans", s.Spans, liveRows(op.Live, s.Spans.Start.Cols), s.Values.Rows, false); err != nil {
			return err
		}
	}
	custom.Run(op, 1, bytesOf)
	return nil
}
