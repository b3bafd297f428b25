package train

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"github.com/espalier/espalier/internal/archive"
	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/internal/rundir"
	"github.com/espalier/espalier/prune"
)

// branch takes over the state of a dense run's checkpoint. It returns that run's lines of metrics, if
// they lie beside it.
func (t *Trainer) branch() (metrics []byte, err error) {
	stored, err := t.openTrunk()
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, stored.Close()) }()
	var trunk state
	if err := trunk.parse(stored.Run, stored.Model.Step); err != nil {
		return nil, fault.Input("%s holds no training state to branch from: name a checkpoint", stored.Path)
	}
	if err := t.checkBranch(trunk); err != nil {
		return nil, fault.Input("the run cannot branch from %s: %w", stored.Path, err)
	}
	if err := t.session.LoadState(stored.File); err != nil {
		return nil, fmt.Errorf("%s: %w", stored.Path, err)
	}
	trunk.Settings, trunk.Horizon, trunk.Best = t.state.Settings, t.state.Horizon, best{}
	t.state = trunk
	t.inherit(stored.Header)
	t.notice("branching after step %d, from %s", trunk.Step, stored.Path)
	t.warnOfRounding()
	metrics, err = readTrunkLog(stored)
	if errors.Is(err, fs.ErrNotExist) {
		t.notice("its run's metrics are not beside it, so this run's begin after that step")
		return nil, nil
	}
	return metrics, err
}

// readTrunkLog reads the metrics of a checkpoint's run. Those above a copy of it may be another run's.
func readTrunkLog(stored *archive.File) ([]byte, error) {
	path, err := filepath.Abs(stored.Path)
	if err != nil {
		return nil, err
	}
	dir := filepath.Dir(filepath.Dir(path))
	if path != rundir.CheckpointPath(dir, stored.Model.Step) {
		return nil, fs.ErrNotExist
	}
	return os.ReadFile(filepath.Join(dir, rundir.LogName))
}

// openTrunk opens the checkpoint to branch from, or a run's newest sound one.
func (t *Trainer) openTrunk() (*archive.File, error) {
	path := t.config.Branch
	if info, err := os.Stat(path); err != nil {
		return nil, fault.Input("the checkpoint to branch from: %w", err)
	} else if !info.IsDir() {
		return archive.Open(path)
	}
	stored, damaged, err := rundir.Newest(path)
	if err != nil {
		return nil, err
	}
	if stored == nil {
		return nil, fault.Input("%s holds no checkpoint to branch from", path)
	}
	for _, damage := range damaged {
		t.notice("warning: %v; an earlier checkpoint is used", damage.Err)
	}
	return stored, nil
}

func isLottery(schedule prune.Schedule) bool {
	switch schedule.(type) {
	case prune.Lottery, *prune.Lottery:
		return true
	}
	return false
}

// checkBranch returns why this run's first steps would not have been the trunk's.
func (t *Trainer) checkBranch(trunk state) error {
	dense := maps.Clone(t.state.Settings)
	maps.DeleteFunc(dense, func(name, _ string) bool { return strings.HasPrefix(name, "pruning ") })
	if changed := differences(trunk.Settings, dense); len(changed) > 0 {
		return fmt.Errorf("it must be dense and have the same settings:\n  %s", strings.Join(changed, "\n  "))
	}
	switch shared := t.config.lastSharedStep(min(trunk.Horizon, t.config.Steps)); {
	case trunk.Step >= t.config.Steps:
		return fmt.Errorf("it is at step %d, and the run has only %d", trunk.Step, t.config.Steps)
	case t.config.Prune.Criterion.Noise() != 0:
		return fmt.Errorf("the criterion %q trains with noise from the first step; start it afresh", t.config.Prune.Criterion)
	case t.pruner.ActsBy(trunk.Step):
		return fmt.Errorf("it is at step %d, by when this run's pruning has begun; name an earlier checkpoint", trunk.Step)
	case isLottery(t.config.Prune.Schedule):
		return errors.New("a lottery keeps a snapshot of the weights, which a dense checkpoint lacks; start it afresh")
	case shared < min(trunk.Horizon, t.config.Steps) && trunk.Horizon != t.config.Steps && trunk.Step > shared:
		return fmt.Errorf("it is at step %d, and the two runs' learning rates part after step %d", trunk.Step, shared)
	}
	return nil
}
