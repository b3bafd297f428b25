package cpu

import (
	"fmt"
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/espalier/espalier/kernels"
)

// measure runs a program, after its preparation if it has one, and reports the fastest run, which
// is the one that other processes disturbed least. One number after -cpu sets the threads.
func (r *rig) measure(b *testing.B, prepare, program kernels.Program) {
	profiler, best := r.dev.(kernels.Profiler), kernels.ProfileLine{Time: math.MaxInt64}
	for b.Loop() {
		if prepare != nil {
			require.NoError(b, prepare.Run())
		}
		profiler.StartProfile()
		require.NoError(b, program.Run())
		if line := profiler.StopProfile()[0]; line.Time < best.Time {
			best = line
		}
	}
	b.ReportMetric(float64(best.Time), "ns/op")
	if best.Flops > 0 {
		b.ReportMetric(best.Flops/float64(best.Time), "GFLOP/s")
	}
}

// BenchmarkProducts counts the arithmetic as if nothing were pruned.
func BenchmarkProducts(b *testing.B) {
	for _, shape := range [][3]int{
		{2048, 128, 128}, {2048, 128, 512}, {2048, 512, 128}, {512, 128, 4000}, // tiny
		{2048, 512, 512}, {2048, 512, 2048}, {2048, 2048, 512}, {512, 512, 32768}, // base
		{1, 512, 2048}, {4, 512, 2048}, {8, 512, 2048}, {16, 512, 2048}, {32, 512, 2048}, {64, 512, 2048},
		{256, 512, 2048}, {8192, 512, 2048},
	} {
		rows, in, out := shape[0], shape[1], shape[2]
		for _, percent := range []int{0, 50, 60, 70, 80, 85, 90, 95, 98} {
			b.Run(fmt.Sprintf("%dx%dx%d/%d%%", rows, in, out, percent), func(b *testing.B) {
				r := newRig(b, open(b, Options{}))
				y, dx, dw := r.products(rows, r.weights(out, in, float64(percent)/100))
				for _, op := range []kernels.Op{y, dx, dw} {
					b.Run(op.Name(), func(b *testing.B) { r.measure(b, nil, r.compile(op)) })
				}
			})
		}
	}
}

func BenchmarkAttention(b *testing.B) {
	const rows = 2048
	for _, shape := range [][3]int{{4, 32, 14}, {4, 32, 32}, {8, 64, 32}, {8, 64, 60}, {8, 64, 512}} {
		heads, width, length := shape[0], shape[0]*shape[1], shape[2]
		b.Run(fmt.Sprintf("%dx%d/%d", heads, shape[1], length), func(b *testing.B) {
			r := newRig(b, open(b, Options{}))
			spans := kernels.Spans{
				Start:   r.integers(rows/length, func(i int) uint32 { return uint32(i * length) }),
				Length:  r.integers(rows/length, func(int) uint32 { return uint32(length) }),
				Longest: length,
			}
			next := func() kernels.Tensor { return r.floats(rows, width) }
			op := &kernels.AttentionGrad{DOut: next(), DQ: next(), DK: next(), DV: next(), Attention: kernels.Attention{
				Queries: spans, Keys: spans, Heads: heads, Q: next(), K: next(), V: next(), Out: next(), LogSum: r.floats(rows, heads),
			}}
			r.run(&op.Attention)
			b.Run("forward", func(b *testing.B) { r.measure(b, nil, r.compile(&op.Attention)) })
			b.Run("backward", func(b *testing.B) { r.measure(b, nil, r.compile(op)) })
		})
	}
}

// BenchmarkWeights times the passes over all the weights, on as many as the base preset has.
func BenchmarkWeights(b *testing.B) {
	const matrices, rows, cols = 58, 2048, 512
	for _, percent := range []int{0, 50, 90, 98} {
		b.Run(fmt.Sprintf("%d%%", percent), func(b *testing.B) {
			r := newRig(b, open(b, Options{}))
			var (
				update  = kernels.Update{Norm: r.scalar(1), Rate: r.scalar(1e-4), Clip: 1}
				pack    kernels.Pack
				count   = kernels.CountMask{Kept: r.blank(kernels.Int64, 1, matrices)}
				restore []kernels.Op
				choice  = kernels.Select{Counts: filled(r, r.blank(kernels.Int64, 1, 1), func(int) int64 {
					return int64(matrices * rows * cols * (100 - percent) / 100 / 50)
				})}
			)
			for range matrices {
				state := func() kernels.Tensor { return r.blank(kernels.Float32, rows, cols) }
				p := kernels.Parameter{Weights: r.weights(rows, cols, float64(percent)/100), Grad: state(), Mean: state(), Variance: state()}
				filled(r, p.Values, func(int) float32 { return float32(r.random.NormFloat64()) })
				update.Parameters, pack.Weights, count.Masks = append(update.Parameters, p), append(pack.Weights, p.Weights), append(count.Masks, p.Mask)
				part := kernels.SelectPart{Scored: kernels.Scored{Mask: r.blank(kernels.Bit, rows, cols), Values: p.Values}}
				choice.Parts, restore = append(choice.Parts, part), append(restore, &kernels.Copy{X: p.Mask, Out: part.Mask})
			}
			b.Run("select", func(b *testing.B) { r.measure(b, r.compile(restore...), r.compile(&choice)) })
			for _, op := range []kernels.Op{&kernels.ApplyMask{Parameters: update.Parameters}, &pack, &count} {
				b.Run(op.Name(), func(b *testing.B) { r.measure(b, nil, r.compile(op)) })
			}
			if percent > 0 {
				for i, p := range update.Parameters {
					update.Parameters[i].Starts = r.starts(p.Mask)
				}
				there := r.compile(&kernels.Compact{Parameters: update.Parameters})
				back := r.compile(&kernels.Compact{Parameters: update.Parameters, Undo: true})
				b.Run("compact", func(b *testing.B) { r.measure(b, nil, there) })
				b.Run("undo", func(b *testing.B) { r.measure(b, nil, back) })
			}
			for _, op := range []kernels.Op{
				&kernels.GradNorm{Parameters: update.Parameters, Norm: r.scalar(0)},
				&kernels.AdamW{
					Update: update, Beta1: 0.9, Beta2: 0.98, Epsilon: 1e-8,
					Corrections: filled(r, r.blank(kernels.Float32, 1, 2), func(int) float32 { return 1 }),
				},
			} {
				b.Run(op.Name(), func(b *testing.B) { r.measure(b, nil, r.compile(op)) })
			}
		})
	}
}
