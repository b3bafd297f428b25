package cpu

import (
	"bytes"
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/kernels/internal/ref"
)

// The select guesses its threshold from every 61st word of the masks. These weights mislead it.
func TestSelectSurvivesItsSample(t *testing.T) {
	const rows, cols = 131, 1024
	sampled := func(i int) bool { return i/32%61 == 0 }
	for name, value := range map[string]func(i int, normal float32) float32{
		"fair": func(_ int, normal float32) float32 { return normal },
		"too low": func(i int, normal float32) float32 {
			if sampled(i) {
				return normal / 1000
			}
			return normal
		},
		"too high": func(i int, normal float32) float32 {
			if sampled(i) {
				return normal * 1000
			}
			return normal
		},
		"ties":      func(_ int, normal float32) float32 { return float32(math.Round(float64(normal))) },
		"denormals": func(_ int, normal float32) float32 { return normal * 1e-42 },
	} {
		t.Run(name, func(t *testing.T) {
			masks := func(r *rig) (all []byte) {
				values := filled(r, r.blank(kernels.Float32, rows, cols), func(i int) float32 {
					return value(i, float32(r.random.NormFloat64()))
				})
				for i, count := range []int64{1, 20000, 50000, rows * cols} {
					mask := r.mask(rows, cols, 0.4)
					r.run(&kernels.Select{
						Parts: []kernels.SelectPart{{Scored: kernels.Scored{Mask: mask, Values: values}}}, Grow: i == 1,
						Counts: filled(r, r.blank(kernels.Int64, 1, 1), func(int) int64 { return count }),
					})
					all = append(all, r.read(mask)...)
				}
				return all
			}
			want := masks(newRig(t, ref.Open(kernels.FP32)))
			eachFamily(t, func(t *testing.T, precision kernels.Precision) {
				require.True(t, bytes.Equal(want, masks(newRig(t, open(t, Options{Precision: precision, Threads: 3})))))
			})
		})
	}
}
