// Package rundir keeps a run's directory: one writer, files that appear whole or not at all, and the
// checkpoints worth keeping.
package rundir

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"

	"github.com/espalier/espalier/internal/archive"
	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/internal/output"
)

// partialFolder holds files while they are written. Whatever a killed run left there is of no use.
const partialFolder = ".partial"

// Dir is a run's directory, locked for writing.
type Dir struct {
	Path string
	lock *flock.Flock
}

// Open makes the directory if need be, and locks it. The system drops the lock when the process ends,
// however that happens.
func Open(path string) (*Dir, error) {
	if err := os.MkdirAll(filepath.Join(path, checkpointFolder), 0o777); err != nil {
		return nil, fault.Input("cannot make the run's directory: %w", err)
	}
	d := &Dir{path, flock.New(filepath.Join(path, lockName))}
	switch locked, err := d.lock.TryLock(); {
	case err != nil:
		return nil, fault.Input("cannot lock the run's directory: %w", err)
	case !locked:
		return nil, fault.Input("another run is writing to %s: stop it, or use another directory", path)
	}
	partial := filepath.Join(path, partialFolder)
	if err := errors.Join(os.RemoveAll(partial), os.Mkdir(partial, 0o777)); err != nil {
		return nil, errors.Join(fault.Input("cannot write to the run's directory: %w", err), d.lock.Close())
	}
	return d, nil
}

// Close unlocks the directory.
func (d *Dir) Close() error {
	return errors.Join(os.RemoveAll(filepath.Join(d.Path, partialFolder)), d.lock.Close())
}

// Replace writes a file in the directory. It is on the disk when Replace returns; after a failure,
// whatever had its name is still there.
func (d *Dir) Replace(path string, write func(io.Writer) error) error {
	file, err := renameio.NewPendingFile(path,
		renameio.WithTempDir(filepath.Join(d.Path, partialFolder)), renameio.WithPermissions(0o666))
	if err == nil {
		if err = write(file); err == nil {
			err = file.CloseAtomicallyReplace()
		}
		err = errors.Join(err, file.Cleanup())
	}
	if err == nil {
		err = output.SyncFolder(filepath.Dir(path))
	}
	if err != nil {
		return fmt.Errorf("writing %s: %w", path, err)
	}
	return nil
}

// Thin removes all checkpoints but the newest keep, and that of the step best.
func (d *Dir) Thin(keep, best int) error {
	steps, err := Steps(d.Path)
	for _, step := range steps[min(keep, len(steps)):] {
		if step != best {
			err = errors.Join(err, os.Remove(CheckpointPath(d.Path, step)))
		}
	}
	return err
}

// RemoveModel removes the saved model, if there is one that espalier wrote.
func (d *Dir) RemoveModel() error {
	model, err := archive.Open(ModelPath(d.Path))
	if err != nil {
		return nil
	}
	return errors.Join(model.Close(), os.Remove(model.Path))
}

// SetAside renames a damaged checkpoint, so that it is neither tried again nor lost.
func SetAside(path string) (string, error) {
	return path + ".damaged", os.Rename(path, path+".damaged")
}
