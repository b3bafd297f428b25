package train

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/internal/rundir"
	"github.com/espalier/espalier/nn"
	"github.com/espalier/espalier/prune"
	"github.com/espalier/espalier/train/dist/ranks"
)

// ErrDiverged is wrapped by the error of a run that met too many non-finite gradients in a row.
var ErrDiverged = errors.New("training has diverged")

// errBadBatch marks a step that failed before it changed anything, so that those before it can be saved.
var errBadBatch = errors.New("the next batch cannot be used")

// stopped is the error of a cancelled run. It wraps the context's, whose words mean nothing to a person.
type stopped struct {
	text  string
	cause error
}

func (s stopped) Error() string { return s.text }
func (s stopped) Unwrap() error { return s.cause }

// mostSkippedInRow is how many updates in a row may be skipped before the run is given up.
const mostSkippedInRow = 20

// Run trains to the end, and saves the model. If ctx is cancelled, it finishes the step, saves a
// checkpoint, and returns an error that wraps ctx's; Run may then be called again. A batch that cannot
// be read or is refused ends the run too, with a checkpoint of the steps before it.
//
// Among several ranks, all stop at the same step if the context of any is cancelled, and all return an
// error if any does.
func (t *Trainer) Run(ctx context.Context) error {
	if t.broken != nil {
		return t.broken
	}
	if t.Finished() {
		need := "steps"
		if t.outOfPatience() {
			need = "patience"
		}
		t.notice("the run has finished already, at step %d; give it more %s to go on", t.state.Step, need)
		return t.saveModel()
	}
	t.watch.lap = time.Now()
	if err := errors.Join(t.trainOrAbort(ctx), t.awaitSave()); err != nil {
		t.broken = fmt.Errorf("step %d: %w; %s", t.state.Step, err, t.lastCheckpoint())
		return t.broken
	}
	if !t.Finished() {
		return stopped{fmt.Sprintf("stopped after step %d of %d; %s", t.state.Step, t.config.Steps, t.lastCheckpoint()),
			cmp.Or(ctx.Err(), context.Canceled)}
	}
	if skipped := t.state.SkippedInRow; skipped > 1 {
		t.notice("warning: the last %d updates were all skipped, so the model has probably diverged", skipped)
	}
	best := t.state.Best
	if t.state.Step < t.config.Steps {
		t.notice("ending early at step %d, as validation has not improved since step %d", t.state.Step, best.Step)
	}
	if t.dir != nil && best.Step != 0 && best.Step != t.state.Step {
		t.notice("the best validation loss, %.4f, is that of %s", best.Loss, rundir.CheckpointPath(t.dir.Path, best.Step))
	}
	return t.saveModel()
}

// An update is a step that the device may still be working on.
type update struct {
	Progress
	examples int
	sent     int64 // bytes
	loss     nn.Later[nn.LossTotal]
	norm     nn.Later[float64]
	scaling  nn.Later[nn.Scaling]
	prunes   []prune.Event
}

// trainOrAbort is train, but leaves no other rank waiting and no sum under way, even in a panic.
func (t *Trainer) trainOrAbort(ctx context.Context) (err error) {
	defer t.ranks.doing(ranks.Stepping)()
	err = errors.New("it has panicked")
	defer func() { err = t.ranks.abort(err) }()
	if err := t.train(ctx); err != nil {
		return err
	}
	defer t.ranks.doing(saving)()
	return t.agreeOnSave(t.awaitSave())
}

// train makes steps until the run is over or ctx is cancelled. A step's results are read only after the
// next has been started, so that a GPU never waits, unless something is due that needs them.
func (t *Trainer) train(ctx context.Context) error {
	stop, err := t.ranks.agreeOnStop(ctx)
	if err != nil {
		return err
	}
	if t.state.Step == 0 && !stop {
		first := &update{}
		if err := t.prune(first, t.pruner.AfterUpdate); err != nil {
			return err
		}
		t.notePrunes(first.prunes)
	}
	var pending *update
	for !t.Finished() && !t.ranks.stopping(ctx) {
		before := t.state
		started, err := t.start(ctx)
		switch {
		case t.ranks.outOfStep(err):
			return err
		case errors.Is(err, errBadBatch):
			t.state = before
			return errors.Join(err, t.finishAndSave(pending))
		case errors.Is(err, errRetry):
			// The checkpoint comes first, in case no smaller plan fits.
			t.state, t.batches = before, cursor{}
			if err := t.finishAndSave(pending); err != nil {
				return err
			}
			if err := t.replan(err); err != nil {
				return err
			}
			pending = nil
			continue
		}
		if err = errors.Join(t.finish(pending), err); err != nil {
			return err
		}
		pending = started
		if t.logDue(started.Step) || t.saveDue(started.Step) || len(started.prunes) > 0 {
			if err := t.finish(pending); err != nil {
				return err
			}
			pending = nil
		}
	}
	return t.finishAndSave(pending)
}

// finishAndSave finishes the last update, if that is still to do, and saves the run.
func (t *Trainer) finishAndSave(pending *update) error {
	if err := t.finish(pending); err != nil {
		return err
	}
	return t.save()
}

func (t *Trainer) validDue(step int) bool {
	return t.config.Valid != nil && (step%t.config.ValidEvery == 0 || step == t.config.Steps)
}

func (t *Trainer) logDue(step int) bool {
	return step%t.config.LogEvery == 0 || step == t.config.Steps || t.validDue(step)
}

func (t *Trainer) saveDue(step int) bool { return step%t.config.SaveEvery == 0 }

// start gives the device one step's work.
func (t *Trainer) start(ctx context.Context) (*update, error) {
	lengthErr := t.correctLength()
	t.state.Step++
	step := t.state.Step
	batch, err := t.nextBatch()
	if err = cmp.Or(err, lengthErr); err != nil {
		err = fmt.Errorf("%w: %w", errBadBatch, err)
	}
	u := &update{examples: len(batch), Progress: Progress{
		Step: step, Steps: t.config.Steps, Epoch: t.state.Epoch + 1, Sparsity: t.sparsity,
		Rate: t.config.rate(t.pruner.Clock(step)) * t.config.cooldownFactor(step),
	}}
	pass := t.training
	if t.pruner.NeedsWholeGradients(step) {
		pass = t.regrow
	}
	switch {
	case t.ranks.size() > 1:
		before := t.ranks.sent()
		if err = t.ranks.sumGradients(ctx, t.session, pass, batch, err, t.pruner.ActsBeforeUpdate(step)); err == nil {
			u.norm, err = t.apply(u)
		}
		u.sent = t.ranks.sent() - before
	case err == nil:
		u.norm, err = t.updateAlone(batch, pass.graph, u)
	}
	if err != nil {
		return nil, err
	}
	u.loss, u.scaling = pass.loss.Take(), t.session.LastScaling()
	if err := t.prune(u, t.pruner.AfterUpdate); err != nil {
		return nil, err
	}
	return u, nil
}

// updateAlone makes one update of a run without ranks, in a single launch unless the pruner needs to see the gradient.
func (t *Trainer) updateAlone(batch []nn.Example, graph *nn.Graph, u *update) (norm nn.Later[float64], err error) {
	if !t.pruner.ActsBeforeUpdate(u.Step) {
		norm, err = graph.Step(batch, u.Rate)
		return norm, markRefusal(err)
	}
	if err := graph.Run(batch); err != nil {
		return norm, markRefusal(err)
	}
	return t.apply(u)
}

// apply makes the update from a gradient that is complete.
func (t *Trainer) apply(u *update) (norm nn.Later[float64], err error) {
	if err := t.prune(u, t.pruner.BeforeUpdate); err != nil {
		return norm, err
	}
	return t.session.Update(u.Rate)
}

// markRefusal tells a graph's refusal of a batch from a failure of the device.
func markRefusal(err error) error {
	if fault.IsInput(err) {
		return fmt.Errorf("%w: %w", errBadBatch, err)
	}
	return err
}

// prune lets the pruner act at one moment of an update.
func (t *Trainer) prune(u *update, moment func(step int) (*prune.Event, error)) error {
	event, err := moment(u.Step)
	switch {
	case err == nil && event != nil:
		err = t.measureSparsity()
		u.prunes, u.Sparsity = append(u.prunes, *event), t.sparsity
	case u.Step > 0: // Before the first step the ranks meet in any case, since masks may be read from a file.
		return err
	}
	return t.compareCopies("after a prune", err)
}

func (t *Trainer) measureSparsity() error {
	if t.config.Prune.Schedule == nil { // Whatever is pruned came from elsewhere.
		totals, err := prune.Measure(t.session)
		t.sparsity = totals.Sparsity
		return err
	}
	report, err := t.pruner.Report()
	t.sparsity = report.Sparsity
	return err
}

func (t *Trainer) notePrunes(events []prune.Event) {
	for _, event := range events {
		t.state.Window.Prunes = append(t.state.Window.Prunes, event)
		t.state.Best = best{Data: t.state.Best.Data}
		if t.config.OnPrune != nil {
			t.config.OnPrune(event)
		}
	}
}

// finish waits for an update, if there is one, and does what is due after it.
func (t *Trainer) finish(u *update) (err error) {
	if u == nil {
		return nil
	}
	if err := t.readResults(u); err != nil {
		return err
	}
	t.notePrunes(u.prunes)
	var improved bool
	var validErr error // a failure to validate, which must not cost the steps since the last checkpoint
	if t.logDue(u.Step) {
		if u.Metrics, err = t.metrics(u.Progress); err == nil && t.validDue(u.Step) {
			improved, validErr = t.validate(u.Metrics)
		}
		if err == nil && t.log != nil {
			err = t.log.Append(u.Metrics)
		}
	}
	// A checkpoint from among skipped updates could push the last good one out.
	if err == nil && (improved || validErr != nil || t.saveDue(u.Step) && !u.Skipped) {
		err = t.save()
	}
	if err = errors.Join(validErr, err); err == nil && t.config.OnStep != nil {
		t.config.OnStep(u.Progress)
	}
	if err == nil && t.state.SkippedInRow >= mostSkippedInRow {
		err = ranks.Agreed(fmt.Errorf("%w: %d updates in a row had a gradient that is not finite "+
			"(try a new run from a checkpoint, with a lower learning rate)", ErrDiverged, t.state.SkippedInRow))
	}
	return err
}

// readResults adds an update's results to the run's.
func (t *Trainer) readResults(u *update) error {
	total, lossErr := u.loss.Wait()
	norm, normErr := u.norm.Wait()
	scaling, scalingErr := u.scaling.Wait()
	total, err := t.ranks.sumLosses(total, norm, &t.saved, errors.Join(lossErr, normErr, scalingErr, t.pollSave()))
	if err != nil {
		return err
	}
	u.Tokens, u.Loss, u.GradNorm = total.Tokens, total.Mean(), norm
	u.LossScale, u.Overflowed, u.Skipped = scaling.Scale, scaling.Overflowed, !finite(norm) && !scaling.Overflowed
	t.watch.updates++
	t.watch.tokens += total.Tokens
	t.watch.sent += u.sent
	if u.Skipped {
		t.state.Skipped++
		if t.state.SkippedInRow++; t.state.SkippedInRow == 1 {
			t.notice("warning: step %d was skipped, as its gradient is not finite (%d so far)", u.Step, t.state.Skipped)
		}
		return nil
	}
	t.state.SkippedInRow = 0
	if u.Overflowed {
		t.state.Overflows++
	}
	if w := &t.state.Window; finite(total.Loss) && finite(total.NLL) {
		w.Updates, w.Examples, w.Tokens = w.Updates+1, w.Examples+u.examples, w.Tokens+total.Tokens
		w.Loss, w.NLL = w.Loss+total.Loss, w.NLL+total.NLL
		if u.Overflowed {
			w.Overflows++
		} else {
			w.Norm += norm
		}
	}
	return nil
}

// A cursor is the epoch that batches are being taken from.
type cursor struct {
	count int
	batch func(index int) ([]nn.Example, error)
}

func (t *Trainer) nextBatch() ([]nn.Example, error) {
	s, c := &t.state, &t.batches
	for c.batch == nil || s.Batch >= c.count {
		if c.batch != nil {
			s.Epoch, s.Batch = s.Epoch+1, 0
		}
		if c.count, c.batch = t.source.Epoch(t.config.Seed, s.Epoch, t.config.BatchTokens); c.count < 1 {
			return nil, emptyEpoch(s.Epoch)
		}
	}
	s.Batch++
	return c.batch(s.Batch - 1)
}
