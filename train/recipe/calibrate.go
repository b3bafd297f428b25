package recipe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/internal/rundir"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/model"
	"github.com/espalier/espalier/prune"
	"github.com/espalier/espalier/prune/calibrate"
	"github.com/espalier/espalier/train"
	"github.com/espalier/espalier/train/dist/ranks"
)

// These lie in a run's directory until it has a checkpoint.
const workFolder, startFile = ".calibration", ".calibrated.safetensors"

// resolvePruning settles the schedule, and whether a new run begins with calibration.
func (r *Recipe) resolvePruning() error {
	c := &r.Prune
	asked := r.Method != calibrate.Auto && r.Method != calibrate.Magnitude || r.Calibration.Text != "" || r.Calibration.Windows != 0
	obstacle := r.obstacleToCalibration()
	calibrates := obstacle == nil && (asked || model.OfHuggingFace(r.Network) && r.includesOnlyBlocks())
	switch {
	case r.stored != nil:
		calibrates = r.stored.Pruning["schedule"] == "one-shot"
	case obstacle != nil && asked:
		return obstacle
	case calibrates:
		r.calibration = &model.PruneOptions{
			Sparsity: r.Sparsity, Method: r.Method, Calibration: r.Calibration, Config: *c, MemoryLimit: r.MemoryLimit,
		}
		if _, err := r.calibration.ChooseMethod(r.start); err != nil {
			return err
		}
		// The run's own prune, at step 0, then finds its goal reached.
		if _, err := (prune.Config{Scope: prune.Global, Pattern: c.Pattern}).Resolve(0); err == nil && r.Method == calibrate.Auto {
			c.Scope = cmp.Or(c.Scope, prune.Global)
		}
		c.Scope = cmp.Or(c.Scope, prune.Module)
		r.calibration.Scope = c.Scope
		if len(c.Include) == 0 {
			c.Include = slices.Clone(r.Network.Shape().Blocks)
		}
	}
	switch {
	case r.Sparsity == 0:
	case c.Schedule != nil:
		return fault.Input("give a sparsity or a schedule, which has its own, but not both")
	case calibrates:
		c.Schedule = prune.OneShot{Final: r.Sparsity}
	default:
		c.Schedule = prune.Cubic{Final: r.Sparsity}
	}
	return nil
}

func (r *Recipe) obstacleToCalibration() error {
	switch {
	case r.Init == "":
		return fault.Input("calibration is for a model that has been trained: give --init")
	case r.Method == calibrate.Magnitude:
		return fault.Input("the method magnitude reads no sample text: leave out --calibration and --calibration-windows")
	case r.Sparsity == 0:
		return fault.Input("calibration prunes at once, before step 1: give --sparsity or an N:M --pattern, and no schedule")
	}
	return model.RankingOnly(r.Prune)
}

// includesOnlyBlocks reports whether all that the pruning names lies inside the model's blocks.
func (r *Recipe) includesOnlyBlocks() bool {
	named := slices.Clone(r.Prune.Include)
	for _, override := range r.Prune.Overrides {
		named = append(named, override.Name)
	}
	for _, p := range r.Network.Parameters().All() {
		matches := func(pattern string) bool { return prune.Match(pattern, p.Name()) }
		if p.IsMatrix() && slices.ContainsFunc(named, matches) && !slices.ContainsFunc(r.Prune.Exclude, matches) && !inBlocks(r.Network, p) {
			return false
		}
	}
	return true
}

// Calibrates reports whether [Run.Calibrate] has work to do.
func (r *Run) Calibrates() bool { return r.calibration != nil }

// Calibrate prunes the model that a new run starts from, if its spec calls for that, and makes the result Config.Init.
// Every rank calls it before [train.New], and calls done once its trainer is closed. Rank 0 does the work.
func (r *Run) Calibrate(ctx context.Context, device kernels.Device, onProgress func(calibrate.Progress)) (done func() error, err error) {
	world, dir := (*ranks.World)(r.Config.World), r.Config.Dir
	defer world.Doing("calibrating")()
	done = func() error { return nil }
	if world.Rank() == 0 && dir != "" {
		done = func() error { return tidy(r.Config.Dir) }
	}
	wanted, err := ranks.Share(world, r.Calibrates(), nil)
	if err != nil || !wanted[0] {
		return done, err
	}
	if world.Rank() > 0 || dir == "" {
		dir, err = os.MkdirTemp("", "espalier-calibration-")
		done = func() error { return os.RemoveAll(dir) }
	}
	if err == nil && world.Rank() == 0 {
		err = r.calibrateInto(ctx, device, dir, onProgress)
	}
	r.Config.Init = filepath.Join(dir, startFile)
	if err = world.Agree(err); err == nil && world.Size() > 1 {
		err = broadcastFile(world, r.Config.Init)
	}
	return done, err
}

func (r *Run) calibrateInto(ctx context.Context, device kernels.Device, dir string, onProgress func(calibrate.Progress)) (err error) {
	if !r.Config.Overwrite {
		if err := rundir.Claim(dir); err != nil {
			return err
		}
	}
	lock, err := rundir.Open(dir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lock.Close()) }()
	dense, err := model.Open(ctx, r.Config.Init, model.Options{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, dense.Close()) }()
	options := *r.calibration
	c := &options.Calibration
	c.Dir, c.OnProgress, c.OnNotice = filepath.Join(dir, workFolder), onProgress, r.Config.OnNotice
	pruned, report, err := model.Prune(ctx, device, dense, options)
	if err != nil {
		return err
	}
	if loss := report.Loss; loss != nil && c.OnNotice != nil {
		c.OnNotice(fmt.Sprintf("pruned %s by the method %v: the loss on held-out text went from %.3f to %.3f", dense.Path, report.Method, loss.Before, loss.After))
	}
	return model.Save(ctx, pruned, filepath.Join(dir, startFile), model.SaveOptions{Overwrite: true})
}

// tidy removes what calibration has left in a run's directory, unless the run would need it to begin again.
func tidy(dir string) error {
	work, start := filepath.Join(dir, workFolder), filepath.Join(dir, startFile)
	_, noWork := os.Stat(work)
	if _, noStart := os.Stat(start); noWork != nil && noStart != nil {
		return nil
	}
	lock, refusal := rundir.Open(dir)
	if refusal != nil {
		return nil // The files are another run's, and this one has been told so.
	}
	stored, err := train.ReadStored(dir)
	if stored != nil {
		err = calibrate.Discard(work)
	}
	return errors.Join(err, os.RemoveAll(start), lock.Close())
}

// broadcastFile copies rank 0's file to each other rank's own path.
func broadcastFile(world *ranks.World, path string) error {
	open := os.Create
	if world.Rank() == 0 {
		open = os.Open
	}
	file, err := open(path)
	err = world.BroadcastFile(file, err)
	closeErr := file.Close()
	if err != nil {
		return err
	}
	return world.Agree(closeErr)
}
