package ref

import (
	"math"

	"github.com/espalier/espalier/kernels"
)

func init() { register(softmaxMean) }

func softmaxMean(_ *device, op *kernels.SoftmaxMean) error {
	allScores, allValues, logSums, out := floats(op.Scores), floats(op.Values), floats(op.LogSum), floats(op.Out)
	for i := range liveRows(op.Live, op.Out.Rows) {
		start := int(vector[int32](op.Spans.Start)[i]) - op.First
		first, end := max(start, 0), min(start+int(vector[int32](op.Spans.Length)[i]), op.Scores.Rows)
		for c := 0; c < op.Out.Cols && first < end; c++ {
			var scores, values []float64
			if start < 0 { // the earlier rows count as one
				scores, values = []float64{logSums.at(i, c)}, []float64{out.at(i, c)}
			}
			for r := first; r < end; r++ {
				scores, values = append(scores, allScores.at(r, c)), append(values, allValues.at(r, c))
			}
			logSum, mean := logSumExp(scores), 0.0
			for j, score := range scores {
				mean += math.Exp(score-logSum) * values[j]
			}
			logSums.set(i, c, logSum)
			out.set(i, c, mean)
		}
	}
	return nil
}
