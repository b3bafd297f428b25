package nn

import (
	"cmp"
	"math"
	"slices"
	"sync"

	"github.com/espalier/espalier/internal/element"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/nn/internal/store"
)

// The loss scale is a power of two, so scaling rounds nothing.
const (
	firstLossScale = 1 << 16
	mostLossScale  = 1 << 24
	scaleInterval  = 1000 // updates in a row without an overflow, after which it doubles
)

// A scaler is the dynamic loss scaling of a session that trains in fp16. The backward pass starts from the loss
// times the scale, so the gradient block holds that multiple of the gradients. The update divides it out, and no
// other op or read ever sees it.
//
// [kernels.LossScale] keeps the scale and the optimizer's age on the device, so the host never waits to learn
// whether an update was made.
type scaler struct {
	session                *Session
	scale, counts, outcome kernels.Tensor // as [kernels.LossScale] has them
	// overflow lies in the gradient block, and the ranks sum it after the gradients.
	overflow kernels.Tensor
	zeros    kernels.Tensor // an index that gives every row of a matrix the one scale
	found    bool           // whether the scale has been tried on a gradient
	last     Later[Scaling]
	rerun    rerun
}

// Scaling is what loss scaling did in an update.
type Scaling struct {
	Scale float64 // by which the loss was multiplied; 0 where the precision needs none
	// Overflowed is whether the update was skipped because a value did not fit fp16. That is routine: the
	// session goes on with a lower scale or else in bf16, and the optimizer's moments have not aged.
	Overflowed bool
}

// LastScaling returns the loss scaling of the update that was started last.
func (s *Session) LastScaling() Later[Scaling] {
	if s.scaler == nil || s.scaler.last.wait == nil {
		return Later[Scaling]{s.running, func() Scaling { return Scaling{} }}
	}
	return s.scaler.last
}

// newScaler returns nil where there is nothing to scale, and the methods of that do nothing. It comes before any
// gradient is placed.
func newScaler(s *Session) *scaler {
	if s.fallback == nil || s.options.Optimizer == nil {
		return nil
	}
	sc := &scaler{
		session: s, scale: s.figures(kernels.Float32, 1), counts: s.figures(kernels.Int64, 2), outcome: s.figures(kernels.Float32, 3),
		overflow: s.gradients.place("overflow", kernels.NewTensor(kernels.Float32, 1, 1)),
	}
	s.gradients.scale = func() (float32, error) { return readFirst[float32](sc.scale) }
	return sc
}

// findsFirstScale reports whether the coming update is the first, which is repeated until it does not overflow.
func (sc *scaler) findsFirstScale() bool { return sc != nil && !sc.found }

// scaled returns what seeds a backward pass: the scalar x, times the loss scale.
func (g *Graph) scaled(x kernels.Tensor) kernels.Tensor {
	sc := g.session.scaler
	if sc == nil {
		return x
	}
	out := g.Temporary("loss scale", kernels.Float32, 1, 1)
	g.Record(&kernels.Elementwise{X: entire(x), Factor: entire(sc.scale), Scale: 1, Out: out})
	return out
}

// recordUnscaled records an op that is no part of a backward pass, and shows it the true gradients.
func (g *Graph) recordUnscaled(op kernels.Op) {
	s := g.session
	var gradients []kernels.Tensor
	for _, o := range kernels.Operands(op) {
		if at := slotOf(*o.Tensor); at != nil && at.region == s.gradients {
			if whole := s.owners[at].Grad; !slices.Contains(gradients, whole) {
				gradients = append(gradients, whole)
			}
		}
	}
	multiply := func(by kernels.Function) {
		for _, t := range gradients {
			scale := kernels.Broadcast{Values: s.scaler.scale, Index: s.scaler.zeroIndex().ColRange(0, t.Rows)}
			g.record(&kernels.Elementwise{Function: by, X: scale, Factor: entire(t), Scale: 1, Out: t})
		}
	}
	g.usesGradients = g.usesGradients || len(gradients) > 0
	multiply(kernels.FunctionReciprocal)
	g.record(op)
	multiply(0)
}

func (sc *scaler) zeroIndex() kernels.Tensor {
	if sc.zeros.IsZero() {
		tallest := slices.MaxFunc(sc.session.trained, func(a, b *store.Block) int { return cmp.Compare(a.Grad.Rows, b.Grad.Rows) })
		sc.zeros = sc.session.figures(kernels.Int32, tallest.Grad.Rows)
	}
	return sc.zeros
}

// record adds to the update's graph what follows the norm, and returns [kernels.Update.Scale].
func (sc *scaler) record(norm []kernels.Op, corrections kernels.Tensor) kernels.Tensor {
	if sc == nil {
		return kernels.Tensor{}
	}
	s := sc.session
	sc.planRerun(norm)
	op := &kernels.LossScale{
		Norm: s.updater.norm, Overflow: sc.overflow, Scale: sc.scale, Counts: sc.counts, Outcome: sc.outcome,
		Interval: scaleInterval, Most: mostLossScale, Corrections: corrections,
	}
	op.Beta1, op.Beta2 = s.options.Optimizer.betas()
	s.updater.graph.record(op)
	return sc.outcome.ColRange(0, 1)
}

// noteUpdate starts to read the outcome of the update that has just been launched.
func (sc *scaler) noteUpdate() {
	if sc == nil {
		return
	}
	s, f := sc.session, sc.session.fallback
	outcome, inFP16 := make([]float32, 3), !f.trainsInBF16(s.updater.count)
	wait := sync.OnceValue(sc.outcome.Buffer.ReadLater(0, element.Bytes(outcome)))
	sc.last = Later[Scaling]{wait, func() Scaling { return Scaling{float64(outcome[0]), inFP16 && outcome[1] != 0} }}
	f.rangeReports = append(f.rangeReports, rangeReport{s.updater.count, Later[bool]{wait, func() bool { return outcome[2] != 0 }}})
	sc.found = true
	sc.rerun.reset()
}

// scalingState is the scaler's part of a checkpoint.
type scalingState struct {
	Exponent, Streak int64 // the scale's logarithm, and the second of [kernels.LossScale.Counts]
	BF16From         int64 // see fallback
}

var firstScaling = scalingState{Exponent: int64(math.Ilogb(firstLossScale))}

// read also brings the optimizer's age on the host up to date.
func (sc *scaler) read() (state scalingState, err error) {
	s := sc.session
	scale, err := readFirst[float32](sc.scale)
	counts := make([]int64, 2)
	err = cmp.Or(err, sc.counts.Buffer.Read(0, element.Bytes(counts)), s.fallback.awaitReports(s.updater.count))
	if err == nil {
		s.updater.age = counts[0]
	}
	return scalingState{int64(math.Ilogb(float64(scale))), counts[1], s.fallback.bf16From}, err
}

// write gives the device a state, with the host's age. The gradients must be zero.
func (sc *scaler) write(state scalingState, found bool) error {
	if sc == nil {
		return nil
	}
	s := sc.session
	sc.found, s.fallback.bf16From, s.fallback.rangeReports = found, state.BF16From, nil
	sc.rerun.reset()
	return cmp.Or(writeFirst(sc.scale, float32(math.Ldexp(1, int(state.Exponent)))), writeFirst(sc.counts, s.updater.age, state.Streak))
}

// readFirst returns the first element of t, as it lies on the device.
func readFirst[T element.Number](t kernels.Tensor) (T, error) {
	at, value := slotOf(t), make([]T, 1)
	if at.region.buffer == nil {
		return 0, errNotRunning
	}
	err := at.region.buffer.Read(at.offset+t.Offset, element.Bytes(value))
	return value[0], err
}

func writeFirst[T element.Number](t kernels.Tensor, values ...T) error {
	return t.Buffer.Write(t.Offset, element.Bytes(values))
}
