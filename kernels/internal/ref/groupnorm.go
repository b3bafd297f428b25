package ref

import (
	"errors"
	"math"
	"slices"

	"github.com/espalier/espalier/kernels"
)

func init() {
	register(groupNorm)
	register(groupNormGrad)
}

// eachGroup visits the groups of the live sequences. A group's own cell is that of its mean in Stats.
func eachGroup(g kernels.Groups, visit func(group line)) error {
	spans, err := liveSpans("Spans", g.Spans, liveRows(g.Live, g.Spans.Start.Cols), g.X.Rows, false)
	if !slices.IsSortedFunc(spans, func(a, b span) int { return a.start - b.start }) {
		return errors.New("the spans are not in the order of their rows")
	}
	width := g.X.Cols / g.Count
	for i, s := range spans {
		for index := range g.Count {
			group := line{own: cell{i, 2 * index}}
			for r, c := range cells(kernels.Tensor{Rows: s.length, Cols: width}) {
				group.cells = append(group.cells, cell{s.start + r, index*width + c})
			}
			visit(group)
		}
	}
	return err
}

func groupNorm(_ *device, op *kernels.GroupNorm) error {
	gain, bias, stats := floats(op.Gain), floats(op.Bias), floats(op.Stats)
	return eachGroup(op.Groups, func(group line) {
		x := group.read(op.X)
		average := mean(x)
		for i := range x {
			x[i] -= average
		}
		scale := 1 / math.Sqrt(dot(x, x)/float64(len(x))+float64(op.Epsilon))
		stats.set(group.own.row, group.own.col, average)
		stats.set(group.own.row, group.own.col+1, scale)
		group.write(op.Y, false, func(i int) float64 {
			c := group.cells[i].col
			return functions[op.Function].value(x[i]*scale*gain.at(0, c) + bias.at(0, c))
		})
	})
}

func groupNormGrad(_ *device, op *kernels.GroupNormGrad) error {
	gain, bias, stats := floats(op.Gain), floats(op.Bias), floats(op.Stats)
	dGain, dBias := make([]float64, op.X.Cols), make([]float64, op.X.Cols)
	err := eachGroup(op.Groups, func(group line) {
		average, scale := stats.at(group.own.row, group.own.col), stats.at(group.own.row, group.own.col+1)
		normal, slopes := group.read(op.X), group.read(op.DY)
		for i, at := range group.cells {
			normal[i] = (normal[i] - average) * scale
			slopes[i] *= functions[op.Function].slope(normal[i]*gain.at(0, at.col) + bias.at(0, at.col))
			dGain[at.col] += slopes[i] * normal[i]
			dBias[at.col] += slopes[i]
			slopes[i] *= gain.at(0, at.col)
		}
		meanSlope, along := mean(slopes), dot(slopes, normal)/float64(len(slopes))
		group.write(op.DX, op.Accumulate, func(i int) float64 { return (slopes[i] - meanSlope - normal[i]*along) * scale })
	})
	floats(op.DGain).putRows([][]float64{dGain}, true)
	floats(op.DBias).putRows([][]float64{dBias}, true)
	return err
}
