package nn

import (
	"math"

	"github.com/espalier/espalier/internal/element"
	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/kernels"
)

// updater is a session's program for one update, and its counters.
type updater struct {
	session  *Session
	graph    *Graph
	settings kernels.Tensor // the rate; from column 4, AdamW's corrections
	norm     kernels.Tensor
	count    int64 // updates so far, on which dropout is keyed
	age      int64 // updates since the moments were zero; with a scaler, the device counts them
}

func (u *updater) record(s *Session) {
	if s.options.Optimizer == nil {
		return
	}
	u.graph = s.Graph(GraphOptions{Name: "update"})
	u.settings, u.norm = s.figures(kernels.Float32, 8), s.figures(kernels.Float32, 1)
	var parameters []kernels.Parameter
	for _, b := range s.modelBlocks {
		if !b.Grad.IsZero() {
			parameters = append(parameters, b.Parameter)
		}
	}
	if len(parameters) == 0 {
		s.fail(fault.Input("every parameter is frozen, so the optimizer has nothing to train"))
	}
	norm, corrections := []kernels.Op{&kernels.GradNorm{Parameters: parameters, Norm: u.norm}}, u.settings.ColRange(4, 2)
	if sh := s.sharding; sh != nil {
		norm, parameters = sh.normOps(u.norm), sh.parameters(sh.blocks...)
	}
	for _, op := range norm {
		u.graph.record(op)
	}
	update := kernels.Update{
		Parameters: parameters, Norm: u.norm, Rate: u.settings.ColRange(0, 1), Clip: float32(s.options.Clip),
		Scale: s.scaler.record(norm, corrections),
	}
	if len(parameters) > 0 { // A rank may have no share of a very small model.
		u.graph.record(s.options.Optimizer.op(update, corrections))
	}
	s.sharding.recordAllGather(u.graph, update.Rate)
}

// Update applies the gradients that have accumulated, at the given learning rate, and zeroes them. It
// returns their norm before clipping. If that is not finite, the weights and moments stay as they were.
// In fp16 that happens now and then, as the loss scale finds its level: [Session.LastScaling] tells such an overflow.
//
// With a group, every rank must call it. Each updates its share of the weights, and gets the rest from the others.
func (s *Session) Update(rate float64) (Later[float64], error) {
	err := s.updater.check(rate)
	if err == nil && s.scaler.findsFirstScale() {
		err = s.ResolveOverflow()
	}
	if err == nil {
		err = s.updater.prepare()
	}
	if err == nil {
		err = s.updater.launch(s.updater.graph.program, rate)
	}
	return s.updater.result(err)
}

func (u *updater) check(rate float64) error {
	if u.session.options.Optimizer == nil {
		return errNoOptimizer
	}
	return below("the learning rate", rate, math.Inf(1))
}

func (u *updater) prepare() error {
	if err := u.session.settle(); err != nil {
		return err
	}
	return u.session.fallback.useTrainingPrecision()
}

// launch runs a program that ends in the update's ops.
func (u *updater) launch(program kernels.Program, rate float64) error {
	s := u.session
	s.launches = nil
	s.sharding.setScattered(false)
	s.sharding.setZeroMoments(false)
	u.count++
	u.age++
	settings := [8]float32{0: float32(rate)}
	beta1, beta2 := s.options.Optimizer.betas()
	settings[4], settings[5] = float32(1-math.Pow(beta1, float64(u.age))), float32(1-math.Pow(beta2, float64(u.age)))
	if err := u.settings.Buffer.Write(0, element.Bytes(settings[:])); err != nil {
		return err
	}
	s.lastRun = u.graph
	defer s.scaler.noteUpdate()
	return program.Run()
}

// result returns the result of the update just launched, or the error that stopped it.
func (u *updater) result(err error) (Later[float64], error) {
	if err != nil {
		return failed[float64](err), err
	}
	norm := make([]float32, 1)
	wait := u.norm.Buffer.ReadLater(0, element.Bytes(norm))
	return Later[float64]{wait, func() float64 { return float64(norm[0]) }}, nil
}

// ResetOptimizer forgets the optimizer's moments, as a rewind to earlier weights needs.
func (s *Session) ResetOptimizer() error {
	if err := s.running(); err != nil {
		return err
	}
	s.updater.age = 0
	s.sharding.setZeroMoments(true)
	if s.scaler != nil {
		if err := writeFirst[int64](s.scaler.counts, 0); err != nil {
			return err
		}
	}
	return s.clear(s.moments)
}
