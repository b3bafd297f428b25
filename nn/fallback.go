package nn

import (
	"cmp"
	"slices"

	"github.com/espalier/espalier/internal/element"
	"github.com/espalier/espalier/kernels"
)

// A fallback lets a session in fp16 go on in bf16 when the model's own values are too large, which no loss scale
// cures. Both types have 16 bits, so the plan holds as it is, and the same ops are compiled again.
//
// A value that overflows becomes infinite, and nearly every op passes that on. So the forward pass is checked only
// at its ends, and before the ops that could hide it. A graph that does not learn is waited for, and if need be run
// again. One that learns is not: its update is skipped, and training falls back for good two updates later, by when
// the host knows without waiting.
type fallback struct {
	session      *Session
	targets      map[kernels.Precision]kernels.Target
	active       kernels.Precision
	overflow     kernels.Tensor   // set by the graphs that do not learn
	halves       []kernels.Tensor // the lasting tensors of fp16, such as caches
	bf16From     int64            // the first update, from 1, that trains in bf16; 0 for none
	rangeReports []rangeReport
}

// A rangeReport says whether an update met a value that no loss scale brings into range.
type rangeReport struct {
	update     int64
	outOfRange Later[bool]
}

// A backup is lasting memory that a graph changes, and its copy from before the run.
type backup struct{ original, copy kernels.Tensor }

// Precision returns that of the last program: the device's, unless the session has had to leave fp16 for bf16.
func (s *Session) Precision() kernels.Precision {
	if s.fallback == nil {
		return s.info.Precision
	}
	return s.fallback.active
}

// newFallback returns nil at any precision but fp16.
func newFallback(s *Session) *fallback {
	if s.info.Precision != kernels.FP16 {
		return nil
	}
	bf16, err := s.target.WithPrecision(kernels.BF16)
	s.fail(err)
	return &fallback{
		session: s,
		targets: map[kernels.Precision]kernels.Target{kernels.FP16: s.target, kernels.BF16: bf16},
		active:  kernels.FP16, overflow: s.figures(kernels.Float32, 1),
	}
}

// checkRange notes an overflow in v. It belongs before any op whose result may be finite where its input is not.
func (v Value) checkRange() { v.rows.graph.checkRange(v.rows.live, v.tensor) }

func (g *Graph) checkRange(live kernels.Live, x kernels.Tensor) {
	if f := g.session.fallback; f != nil {
		g.record(&kernels.CheckFinite{Live: live, X: x, Overflow: f.overflow})
	}
}

// checkInputs checks the model's values that an op reads, if its results outlast the run.
func (g *Graph) checkInputs(op kernels.Op) {
	operands := kernels.Operands(op)
	if !slices.ContainsFunc(operands, func(o kernels.Operand) bool {
		at := slotOf(*o.Tensor)
		return at != nil && at.graph == nil && at.region != g.session.gradients && o.Access&kernels.Writes != 0
	}) {
		return
	}
	for _, o := range operands {
		t, at := *o.Tensor, slotOf(*o.Tensor)
		if at != nil && at.rows != nil && o.Access&kernels.Reads != 0 && (t.DType == kernels.Float32 || t.DType.IsHalf()) {
			g.checkRange(kernels.Live{Count: at.rows.live.Count, Skip: at.skip + int(t.Offset/t.StrideBytes())}, t)
		}
	}
}

func isRangeCheck(op kernels.Op) bool {
	_, is := op.(*kernels.CheckFinite)
	return is
}

// planRangeChecks ends the recording of a graph. One that learns reports with its gradients, and any other
// gets what it needs to run again.
func (g *Graph) planRangeChecks() {
	for _, step := range g.steps {
		if check, ok := step.op.(*kernels.CheckFinite); ok && g.learns {
			check.Overflow = g.session.scaler.overflow
		} else if ok {
			g.checked = true
		}
	}
	if !g.checked {
		return
	}
	steps := g.steps
	g.steps = nil
	for _, at := range overwrittenInputs(steps) {
		words := kernels.NewTensor(kernels.Int32, 1, int(at.size/4)).At(at, 0)
		b := backup{words, g.session.figures(kernels.Int32, words.Cols)}
		g.backups = append(g.backups, b)
		g.record(&kernels.Copy{X: b.original, Out: b.copy})
	}
	g.steps = append(g.steps, steps...)
}

// overwrittenInputs lists the lasting slots that steps both read and write. What they do to a cache is left out,
// since doing that twice does no harm.
func overwrittenInputs(steps []step) (slots []*slot) {
	uses := map[*slot]kernels.Access{}
	for _, step := range steps {
		switch step.op.(type) {
		case *kernels.CheckFinite, *kernels.Scatter, *kernels.CopySpans:
			continue
		}
		for _, o := range step.operands {
			at := slotOf(*o.Tensor)
			if at.graph == nil && uses[at] != kernels.Updates && uses[at]|o.Access == kernels.Updates {
				slots = append(slots, at)
			}
			uses[at] |= o.Access
		}
	}
	return slots
}

// retryInBF16 follows the launch of a graph that does not learn, and repeats it if it has overflowed.
func (g *Graph) retryInBF16() error {
	s := g.session
	if !g.checked || s.Precision() != kernels.FP16 {
		return nil
	}
	if overflow, err := readFirst[float32](s.fallback.overflow); err != nil || overflow == 0 {
		return err
	}
	var restore []kernels.Op
	for _, b := range g.backups {
		restore = append(restore, s.bind(&kernels.Copy{X: b.copy, Out: b.original}))
	}
	if err := cmp.Or(writeFirst[float32](s.fallback.overflow, 0), s.runOnce(restore...), s.fallback.switchTo(kernels.BF16)); err != nil {
		return err
	}
	return g.launchOn(g.inputs.staging)
}

// awaitReports waits for the reports on the updates up to the given one.
func (f *fallback) awaitReports(update int64) error {
	for len(f.rangeReports) > 0 && f.rangeReports[0].update <= update {
		v := f.rangeReports[0]
		outOfRange, err := v.outOfRange.Wait()
		if err != nil {
			return err
		}
		if outOfRange && f.bf16From == 0 {
			f.bf16From = v.update + 2
		}
		f.rangeReports = slices.Delete(f.rangeReports, 0, 1)
	}
	return nil
}

func (f *fallback) trainsInBF16(update int64) bool { return f.bf16From != 0 && update >= f.bf16From }

// useTrainingPrecision switches to that of the coming update, so that what validation needed has no part in training.
func (f *fallback) useTrainingPrecision() error {
	if f == nil {
		return nil
	}
	s := f.session
	if err := f.awaitReports(s.updater.count - 1); err != nil {
		return err
	}
	if f.trainsInBF16(s.updater.count + 1) {
		return f.switchTo(kernels.BF16)
	}
	return f.switchTo(kernels.FP16)
}

// switchTo changes every program, packed weight and lasting tensor to a precision. It overwrites the arena.
func (f *fallback) switchTo(precision kernels.Precision) error {
	s := f.session
	if f.active == precision {
		return nil
	}
	from, to := f.active.DType(), precision.DType()
	f.active, s.device = precision, f.targets[precision].(kernels.Device)
	for _, g := range s.allGraphs() {
		g.compiled, g.spare = g.spare, g.compiled
		if g.program == nil {
			s.fail(g.compile())
		}
	}
	for _, t := range f.halves {
		s.fail(retype(t, from, to))
	}
	if s.err == nil {
		s.fail(s.repacker.repack())
	}
	return s.err
}

// retype rounds the elements of t from one 16-bit type to another, a piece at a time.
func retype(t kernels.Tensor, from, to kernels.DType) error {
	const pieceBytes = 1 << 20
	data := make([]byte, min(t.Bytes(), pieceBytes))
	for at := int64(0); at < t.Bytes(); at += pieceBytes {
		piece := data[:min(t.Bytes()-at, pieceBytes)]
		if err := t.Buffer.Read(t.Offset+at, piece); err != nil {
			return err
		}
		values := element.View[uint16](piece)
		for i, bits := range values {
			values[i] = to.ToHalf(from.FromHalf(bits))
		}
		if err := t.Buffer.Write(t.Offset+at, piece); err != nil {
			return err
		}
	}
	return nil
}

// typed returns a recorded tensor as it is at the session's precision.
func (f *fallback) typed(t kernels.Tensor) kernels.Tensor {
	if f != nil && f.active == kernels.BF16 {
		return inBF16(t)
	}
	return t
}

// inBF16 leaves weights in the type that their file gave them.
func inBF16(t kernels.Tensor) kernels.Tensor {
	if t.DType == kernels.Float16 && !slotOf(t).region.isModel {
		t.DType = kernels.BFloat16
	}
	return t
}

// scratchBytes is what a recorded op needs at any precision that the session may come to.
func (s *Session) scratchBytes(op kernels.Op) int64 {
	if isCollective(op) {
		return 0
	}
	need := s.target.ScratchBytes(op)
	if s.fallback == nil {
		return need
	}
	op = cloneOp(op)
	for _, o := range kernels.Operands(op) {
		*o.Tensor = inBF16(*o.Tensor)
	}
	return max(need, s.fallback.targets[kernels.BF16].ScratchBytes(op))
}
