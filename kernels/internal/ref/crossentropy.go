package ref

import (
	"math"
	"slices"

	"github.com/espalier/espalier/kernels"
)

func init() { register(crossEntropy) }

// logSumExp returns ln Σ exp(x).
func logSumExp(x []float64) float64 {
	largest, sum := slices.Max(x), 0.0
	for _, value := range x {
		sum += math.Exp(value - largest)
	}
	return largest + math.Log(sum)
}

func crossEntropy(_ *device, op *kernels.CrossEntropy) error {
	labels, err := indexes("Labels", op.Labels, liveRows(op.Live, op.Logits.Rows), op.Logits.Cols)
	logits, losses := floats(op.Logits), floats(op.Losses)
	smoothing, classes := float64(op.Smoothing), float64(op.Logits.Cols)
	for r, label := range labels {
		row := logits.row(r)
		logSum := logSumExp(row)
		nll := logSum - row[label]
		losses.set(r, 0, (1-smoothing)*nll+smoothing*(logSum-mean(row)))
		losses.set(r, 1, nll)
		if op.Scale.IsZero() {
			continue
		}
		scale := scalar(op.Scale)
		for c, logit := range row {
			target := smoothing / classes
			if c == label {
				target += 1 - smoothing
			}
			logits.set(r, c, scale*(math.Exp(logit-logSum)-target))
		}
	}
	return err
}
