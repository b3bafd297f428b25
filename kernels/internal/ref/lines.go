package ref

import (
	"math"
	"slices"

	"github.com/espalier/espalier/kernels"
)

func init() {
	register(reduce)
	register(maxGrad)
	register(softmax)
	register(softmaxGrad)
}

// A line is the cells of its elements, and of its one number in a matrix that has one for each line.
type line struct {
	cells []cell
	own   cell
}

func (l line) read(t kernels.Tensor) []float64 {
	m, values := floats(t), make([]float64, len(l.cells))
	for i, at := range l.cells {
		values[i] = m.at(at.row, at.col)
	}
	return values
}

func (l line) write(t kernels.Tensor, accumulate bool, value func(i int) float64) {
	m := floats(t)
	for i, at := range l.cells {
		m.put(at.row, at.col, value(i), accumulate)
	}
}

// eachLine visits the live lines of x.
func eachLine(lines kernels.Lines, x kernels.Tensor, visit func(l line)) error {
	walk := func(first, step, own cell, count int) {
		l := line{make([]cell, count), own}
		for i := range l.cells {
			l.cells[i] = cell{first.row + i*step.row, first.col + i*step.col}
		}
		visit(l)
	}
	if lines.Spans.Start.IsZero() {
		for r := range liveRows(lines.Live, x.Rows) {
			walk(cell{r, 0}, cell{0, 1}, cell{r, 0}, x.Cols)
		}
		return nil
	}
	spans, err := liveSpans("Spans", lines.Spans, liveRows(lines.Live, lines.Spans.Start.Cols), x.Rows, false)
	for i, s := range spans {
		for c := range x.Cols {
			walk(cell{s.start, c}, cell{1, 0}, cell{i, c}, s.length)
		}
	}
	return err
}

func sumOf(values []float64, term func(float64) float64) (sum float64) {
	for _, value := range values {
		sum += term(value)
	}
	return sum
}

func itself(x float64) float64 { return x }

func reduce(_ *device, op *kernels.Reduce) error {
	return eachLine(op.Lines, op.X, func(l line) {
		x := l.read(op.X)
		result := sumOf(x, itself)
		if op.Max {
			result = slices.Max(x)
		}
		floats(op.Out).put(l.own.row, l.own.col, result, op.Accumulate)
	})
}

func maxGrad(_ *device, op *kernels.MaxGrad) error {
	return eachLine(op.Lines, op.X, func(l line) {
		x := l.read(op.X)
		highest := slices.Max(x)
		wins := func(value float64) float64 {
			if value == highest {
				return 1
			}
			return 0
		}
		share := floats(op.DOut).at(l.own.row, l.own.col) / max(sumOf(x, wins), 1)
		l.write(op.DX, op.Accumulate, func(i int) float64 { return share * wins(x[i]) })
	})
}

func softmax(_ *device, op *kernels.Softmax) error {
	return eachLine(op.Lines, op.X, func(l line) {
		x := l.read(op.X)
		highest := slices.Max(x)
		logSum := math.Log(sumOf(x, func(value float64) float64 { return math.Exp(value - highest) }))
		finish := math.Exp
		if op.Log {
			finish = itself
		}
		l.write(op.Y, false, func(i int) float64 { return finish(x[i] - highest - logSum) })
	})
}

func softmaxGrad(_ *device, op *kernels.SoftmaxGrad) error {
	return eachLine(op.Lines, op.Y, func(l line) {
		y, dy := l.read(op.Y), l.read(op.DY)
		sum, weighted := sumOf(dy, itself), dot(y, dy)
		l.write(op.DX, op.Accumulate, func(i int) float64 {
			if op.Log {
				return dy[i] - math.Exp(y[i])*sum
			}
			return y[i] * (dy[i] - weighted)
		})
	})
}
