package ref

import (
	"fmt"

	"github.com/espalier/espalier/kernels"
)

func init() { register(copySpans) }

func copySpans(d *device, op *kernels.CopySpans) error {
	read, written := map[int]bool{}, map[int]bool{}
	for span := range liveRows(op.Live, op.From.Cols) {
		for i := range int(vector[int32](op.Length)[span]) {
			from, to := int(vector[int32](op.From)[span])+i, int(vector[int32](op.To)[span])+i
			if min(from, to) < 0 || max(from, to) >= op.X.Rows {
				return fmt.Errorf("span %d copies row %d to row %d, but the rows are 0 to %d", span, from, to, op.X.Rows-1)
			}
			read[from] = true
			if written[from] || written[to] || read[to] {
				return fmt.Errorf("span %d copies row %d to row %d, but a row that is written may have no other use", span, from, to)
			}
			written[to] = true
			if err := copyRows(d, &kernels.Copy{X: op.X.RowRange(from, 1), Out: op.X.RowRange(to, 1)}); err != nil {
				return err
			}
		}
	}
	return nil
}
