package train

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/espalier/espalier/internal/archive"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/model"
	"github.com/espalier/espalier/nn"
)

// sources are the models that a run reads weights from. They stay open, since a plan may map them.
type sources struct {
	start, teacher *model.Model // each optional
}

// openSources opens the teacher and, for a new run, the model to start from. For a plan nothing is downloaded, and a model
// that is not on the disk counts as dense.
func openSources(c Config, begun, planning bool, notice func(string)) (s sources, err error) {
	open := func(name string, notice func(string)) (*model.Model, error) {
		if _, absent := os.Stat(name); name == "" || planning && absent != nil {
			return nil, nil
		}
		return model.Open(context.Background(), name, model.Options{OnNotice: notice})
	}
	if s.teacher, err = open(c.Teacher.Path, nil); err != nil {
		return s, fmt.Errorf("the teacher: %w", err)
	}
	if !begun {
		s.start, err = open(c.Init, notice)
	}
	return s, err
}

func (s sources) Close() (err error) {
	for _, m := range []*model.Model{s.start, s.teacher} {
		if m != nil {
			err = errors.Join(err, m.Close())
		}
	}
	return err
}

// newStorage is that of a new run.
func newStorage(m Model, c Config, from sources) (map[*nn.Parameter]nn.Storage, error) {
	if from.start == nil {
		return c.Prune.Storage(m.Parameters(), nil)
	}
	storage, err := c.Prune.Storage(m.Parameters(), from.start.Weights)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", from.start.Path, err)
	}
	return storage, nil
}

// roomOf lists the matrices that start with some weights pruned, each with the number that it keeps.
func roomOf(storage map[*nn.Parameter]nn.Storage) map[string]int64 {
	room := map[string]int64{}
	for p, s := range storage {
		if s.Kept < p.Size() {
			room[p.Name()] = s.Kept
		}
	}
	return room
}

// resumedStorage is that of a run which goes on from a checkpoint. Its plan stays as it was.
func resumedStorage(m Model, c Config, stored *archive.File, room map[string]int64) (map[*nn.Parameter]nn.Storage, error) {
	storage, err := nn.StorageOf(stored.File, m.Parameters())
	if err != nil {
		return nil, fmt.Errorf("%s: %w", stored.Path, err)
	}
	if c.Prune.Schedule == nil && c.Prune.Regrowth.Growth == 0 {
		return storage, nil
	}
	pruned, err := c.Prune.Matrices(m.Parameters())
	for _, p := range pruned {
		kept, less := room[p.Name()]
		if !less {
			kept = p.Size()
		}
		storage[p] = nn.Storage{Kind: kernels.Kept, Kept: kept, Noise: c.Prune.Criterion.Noise()}
	}
	return storage, err
}

// setStorage makes the fitter plan with a run's storage, and its teacher's.
func (f *fitter) setStorage(storage map[*nn.Parameter]nn.Storage, from sources) error {
	f.sources, f.storage = from, nn.SuitStorage(storage, f.target.Info(), f.group != nil)
	if from.teacher == nil {
		return nil
	}
	ofTeacher, err := nn.StorageOf(from.teacher.Weights, f.config.Teacher.Model.Parameters())
	if err != nil {
		return fmt.Errorf("the teacher %s: %w", from.teacher.Path, err)
	}
	maps.Copy(f.storage, ofTeacher)
	return nil
}

func hasFrozenMatrix(m Model) bool {
	return slices.ContainsFunc(m.Parameters().All(), func(p *nn.Parameter) bool { return p.Frozen() && p.IsMatrix() })
}
