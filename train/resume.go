package train

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/espalier/espalier/internal/archive"
	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/internal/output"
	"github.com/espalier/espalier/internal/rundir"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/nn"
)

// open brings a new trainer to the step from which it will run. Whatever may refuse the run comes before
// any change to the files of an earlier one.
func (t *Trainer) open(model Model) (err error) {
	stored, damaged, err := t.findCheckpoint()
	stored, err = t.ranks.broadcastCheckpoint(t.config.Dir, stored, err)
	if stored != nil && hasFrozenMatrix(model) {
		t.mapped = stored
	} else if stored != nil {
		defer func() { err = errors.Join(err, stored.Close()) }()
	}
	if err != nil {
		return err
	}
	err = t.readSettings(model, stored)
	if err := t.ranks.compareSettings(t.sharedSettings(), err); err != nil {
		return err
	}
	planning := t.config
	if planning.MemoryLimit, err = t.ranks.connect(t.device, planning.MemoryLimit); err != nil {
		return err
	}
	err = t.plan(model, planning, stored)
	if err := t.ranks.shareFits(t.fit, err); err != nil {
		return err
	}
	inherited, err := t.load(model, stored)
	if err := t.compareCopies("at the start", err); err != nil {
		return err
	}
	t.state.setSplits(t.ranks.splits)
	t.state.Chip, t.state.Multiprocessors = t.chip(), t.device.Info().Multiprocessors
	if t.config.Valid != nil && t.state.Best.Data != t.config.Valid.Fingerprint() {
		t.state.Best = best{Data: t.config.Valid.Fingerprint()}
	}
	return t.ranks.agree(errors.Join(t.measureSparsity(), t.openFiles(damaged, inherited)))
}

// plan decides how the run holds its weights, and allocates it.
func (t *Trainer) plan(model Model, config Config, stored *archive.File) (err error) {
	var storage map[*nn.Parameter]nn.Storage
	if stored != nil {
		storage, err = resumedStorage(model, config, stored, t.state.Room)
	} else {
		storage, err = newStorage(model, config, t.sources)
		t.state.Room = roomOf(storage)
	}
	if err != nil {
		return err
	}
	if t.fitter, err = newFitter(t.device, model, t.source, config, t.ranks.group); err != nil {
		return err
	}
	if err := t.fitter.setStorage(storage, t.sources); err != nil {
		return err
	}
	return t.allocate(t.earlierSplit())
}

// readSettings takes the state of a checkpoint, if there is one, and checks the run's settings against it.
func (t *Trainer) readSettings(model Model, stored *archive.File) error {
	t.state.Horizon = t.config.Steps
	var err error
	if t.sources, err = openSources(t.config, stored != nil, false, func(text string) { t.notice("%s", text) }); err != nil {
		return err
	}
	if stored != nil {
		if err := t.state.parse(stored.Run, stored.Model.Step); err != nil {
			return fault.Input("%s: its training state cannot be read: %w", stored.Path, err)
		}
		if err := t.keepFP32(); err != nil {
			return err
		}
	}
	return t.resolveSettings(model, stored != nil)
}

// keepFP32 keeps a run in float32 if it began so on this kind of chip, although the device would now choose fp16.
func (t *Trainer) keepFP32() error {
	info := t.device.Info()
	if !info.Automatic || info.Precision != kernels.FP16 {
		return nil
	}
	info.Precision = kernels.FP32
	if chipOf(info) != t.state.Chip {
		return nil
	}
	target, err := t.device.WithPrecision(kernels.FP32)
	if err != nil {
		return err
	}
	t.device = target.(kernels.Device)
	t.notice("the run goes on in fp32, as it began; the precision fp16 would use this GPU's tensor cores")
	return nil
}

// earlierSplit returns the split that this rank had at the checkpoint, if there were as many ranks then.
func (t *Trainer) earlierSplit() split {
	if earlier := t.state.splits(); len(earlier) == t.ranks.size() {
		return earlier[t.ranks.rank()]
	}
	return split{}
}

// load fills the session. It returns the lines of metrics that the run inherits.
func (t *Trainer) load(model Model, stored *archive.File) (inherited []byte, err error) {
	if err := t.checkLength(); err != nil {
		return nil, err
	}
	switch err := t.loadTeacher(); {
	case err != nil:
		return nil, err
	case stored != nil:
		return nil, t.resume(stored)
	case t.config.Branch != "":
		return t.branch()
	case t.config.Init != "":
		return nil, t.loadInit(model)
	}
	return nil, nil
}

// findCheckpoint locks the run's directory if that exists, and opens its newest sound checkpoint if any.
func (t *Trainer) findCheckpoint() (*archive.File, []rundir.Damage, error) {
	dir := t.config.Dir
	if _, err := os.Stat(dir); dir == "" || !t.ranks.leads() || errors.Is(err, os.ErrNotExist) {
		return nil, nil, nil
	}
	err := rundir.Claim(dir)
	if err != nil && !t.config.Overwrite {
		return nil, nil, err
	}
	if t.dir, err = rundir.Open(dir); err != nil {
		return nil, nil, err
	}
	stored, damaged, err := rundir.Newest(dir)
	_, modelErr := os.Stat(rundir.ModelPath(dir))
	t.hasOldModel = err == nil && stored == nil && modelErr == nil
	if t.hasOldModel && !t.config.Overwrite {
		err = output.Refusal("%s holds a model but no checkpoint, and a new run would overwrite it", dir)
	}
	return stored, damaged, err
}

func (t *Trainer) resolveSettings(model Model, resuming bool) (err error) {
	if t.config.Prune, err = t.config.Prune.Resolve(t.state.Horizon); err != nil {
		if resuming {
			return fmt.Errorf("%s holds a run that began with %d steps, and keeps its pruning schedule: %w",
				t.config.Dir, t.state.Horizon, err)
		}
		return err
	}
	now := settings(model, t.header.Model, t.source, t.config)
	if err = t.config.Teacher.addSettings(now, t.sources.teacher); err == nil && resuming {
		err = sameSettings(t.config.Dir, t.state.Settings, now)
	}
	t.state.Settings = now
	return err
}

func (t *Trainer) chip() string { return chipOf(t.device.Info()) }

// chipOf names what decides the order of a device's sums.
func chipOf(info kernels.Info) string {
	return fmt.Sprintf("%s (%s, %v)", info.Kind, info.Kernels, info.Precision)
}

func (t *Trainer) resume(stored *archive.File) error {
	if err := t.session.LoadState(stored.File); err != nil {
		return fmt.Errorf("%s: %w", stored.Path, err)
	}
	if err := t.correctLength(); err != nil {
		return err
	}
	t.inherit(stored.Header)
	t.saved = t.state.Step
	if t.config.Init != "" {
		t.notice("%s holds a run already, so the weights of %s are not read", t.config.Dir, t.config.Init)
	}
	if t.Finished() {
		return nil
	}
	t.notice("resuming after step %d, from %s", t.state.Step, stored.Path)
	t.warnOfRounding()
	return nil
}

// warnOfRounding says what has changed since the checkpoint that decides the order of sums.
func (t *Trainer) warnOfRounding() {
	const rounding = "from here on its results may differ by rounding from those of an unbroken run"
	switch was, now := t.state.splits(), t.ranks.splits; {
	case len(was) != len(now):
		t.notice("warning: the number of ranks was %d, and is now %d; %s", len(was), len(now), rounding)
	case was[0] != now[0]:
		t.notice("warning: the run had %v, but now has room only for %v; %s", was[0], now[0], rounding)
	case !slices.Equal(was, now):
		t.notice("warning: a rank now has less room than it had; %s", rounding)
	}
	if t.chip() != t.state.Chip {
		t.notice("warning: the run was on %s, and is now on %s; %s", t.state.Chip, t.chip(), rounding)
	} else if was, now := t.state.Multiprocessors, t.device.Info().Multiprocessors; was != 0 && was != now {
		t.notice("warning: the run's GPU had %d multiprocessors, and this one has %d; %s", was, now, rounding)
	}
}

// openFiles readies the directory for the steps to come.
func (t *Trainer) openFiles(damaged []rundir.Damage, inherited []byte) (err error) {
	if t.config.Dir == "" || !t.ranks.leads() {
		return nil
	}
	if t.dir == nil {
		if t.dir, err = rundir.Open(t.config.Dir); err != nil {
			return err
		}
	}
	for _, damage := range damaged {
		aside, err := rundir.SetAside(damage.Path)
		if err != nil {
			return err
		}
		t.notice("warning: %v; it is now %s, and the run goes back to step %d", damage.Err, aside, t.state.Step)
	}
	if err := t.writeRecord(); err != nil {
		return err
	}
	if inherited != nil {
		if err := t.saveBytes(rundir.LogName, inherited); err != nil {
			return err
		}
	}
	t.log, t.watch.wall, err = t.dir.OpenLog(t.state.Step)
	return err
}
