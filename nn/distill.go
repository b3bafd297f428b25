package nn

import (
	"errors"

	"github.com/espalier/espalier/kernels"
)

var errTeacherNotLoaded = errors.New("the graph learns from a teacher, but Session.LoadTeacher has not been called")

// A head is the last product of a model, which makes logits of x.
type head struct {
	product
	x Value
}

// A teacher is a model whose predictions make up a share of a graph's targets.
type teacher struct {
	head
	share float64
}

// LoadTeacher is [Session.LoadModel] for [Options.Teacher].
func (s *Session) LoadTeacher(file Weights) error {
	if s.options.Teacher == nil {
		return errors.New("the session has no teacher: set Options.Teacher")
	}
	err := s.load(file, s.options.Teacher.list, false)
	s.teacherLoaded = s.teacherLoaded || err == nil
	return err
}

// Distill makes g learn from a teacher: the gradient of its [Linear.CrossEntropy] is that for targets
// of which share is the teacher's prediction, and the rest the labels. The loss that it reports stays
// that of the labels. Call it before recording the student.
//
// loss records the teacher, a model on [Options.Teacher] that ends in a cross-entropy over the same
// rows and classes. It runs without dropout.
func (g *Graph) Distill(loss func(*Graph) *Loss, share float64) {
	switch {
	case g.session.options.Teacher == nil:
		g.failf("distill", "the session has no teacher: set Options.Teacher")
	case g.loss != nil || g.teacher != nil:
		g.failf("distill", "%s has a loss or a teacher already", g.name)
	case !(share > 0 && share <= 1):
		g.failf("distill", "the teacher's share is %v, but must be above 0 and at most 1", share)
	}
	options, backward := g.options, len(g.backward)
	g.options.Training, g.layer = false, "teacher"
	recorded := loss(g)
	g.options, g.layer, g.backward, g.loss = options, "", g.backward[:backward], nil
	if recorded != nil && recorded.rows != nil {
		g.session.fail(recorded.rows.graph.Err())
	}
	if recorded == nil || recorded.head.x.node == nil {
		g.failf("distill", "the teacher's loss is not a cross-entropy")
		return
	}
	g.teacher = &teacher{recorded.head, share}
}

// distillationGradient returns what adds the teacher's part to a chunk of the student's gradient.
//
// With predictions p, the teacher's q and labels y, the gradient is p − (1 − share)·y − share·q, which
// is (p − y) − share·(q − y). So the teacher's part is its own cross-entropy's gradient, scaled.
func (g *Graph) distillationGradient(loss *Loss) func(student kernels.CrossEntropy) {
	t := g.teacher
	if t == nil {
		return func(kernels.CrossEntropy) {}
	}
	if theirs, ours := t.weight.Rows(), loss.head.weight.Rows(); t.x.rows != loss.rows || theirs != ours {
		g.failf("distill", "the teacher predicts %d classes along %q, but the student %d along %q",
			theirs, t.x.rows.name, ours, loss.rows.name)
		return func(kernels.CrossEntropy) {}
	}
	scale := g.scaled(add(&g.inputs, kernels.NewTensor(kernels.Float32, 1, 1), func(_ []Example, data []float32) {
		data[0] = -float32(t.share) * loss.scale
	}))
	return func(student kernels.CrossEntropy) {
		op, count := student, student.Logits.Rows
		op.Logits, op.Scale = t.chunk(t.x, student.Logits.DType, op.Live, count), scale
		op.Losses = t.x.rows.chunk("the teacher's losses", kernels.Float32, op.Live.Skip, count, 2)
		g.Record(&op)
		g.checkRange(op.Live, op.Losses)
		g.Record(kernels.Increase(op.Live, student.Logits, op.Logits))
	}
}
