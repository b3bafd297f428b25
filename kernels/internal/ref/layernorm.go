package ref

import (
	"math"

	"github.com/espalier/espalier/kernels"
)

func init() {
	register(layerNorm)
	register(layerNormGrad)
}

func layerNorm(_ *device, op *kernels.LayerNorm) error {
	gain, bias := floats(op.Gain).row(0), floats(op.Bias).row(0)
	y, stats := floats(op.Y), floats(op.Stats)
	for r := range liveRows(op.Live, op.X.Rows) {
		x := floats(op.X).row(r)
		centre := mean(x)
		for c := range x {
			x[c] -= centre
		}
		scale := 1 / math.Sqrt(dot(x, x)/float64(len(x))+float64(op.Epsilon))
		for c := range x {
			y.set(r, c, x[c]*scale*gain[c]+bias[c])
		}
		stats.set(r, 0, centre)
		stats.set(r, 1, scale)
	}
	return nil
}

func layerNormGrad(_ *device, op *kernels.LayerNormGrad) error {
	gain, stats, add, dX := floats(op.Gain).row(0), floats(op.Stats), floats(op.Add), floats(op.DX)
	dGain, dBias := floats(op.DGain).row(0), floats(op.DBias).row(0)
	for r := range liveRows(op.Live, op.X.Rows) {
		normal, dNormal := floats(op.X).row(r), floats(op.DY).row(r)
		centre, scale := stats.at(r, 0), stats.at(r, 1)
		for c, dY := range dNormal {
			normal[c] = (normal[c] - centre) * scale
			dNormal[c] = dY * gain[c]
			dGain[c] += dY * normal[c]
			dBias[c] += dY
		}
		shift, tilt := mean(dNormal), dot(dNormal, normal)/float64(len(normal))
		for c := range normal {
			dX.set(r, c, add.at(r, c)+scale*(dNormal[c]-shift-normal[c]*tilt))
		}
	}
	floats(op.DGain).setRow(0, dGain)
	floats(op.DBias).setRow(0, dBias)
	return nil
}
