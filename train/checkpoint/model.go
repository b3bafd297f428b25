package checkpoint

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"slices"

	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/nn/safetensors"
	"github.com/espalier/espalier/train/internal/archive"
	"github.com/espalier/espalier/train/internal/rundir"
)

// A Model is a saved model, an export, or the model inside a checkpoint.
type Model struct {
	Path      string          // the file that was opened
	Kind      string          // such as "transformer"; empty if the model did not describe itself
	Config    json.RawMessage // for a transformer, a transformer.Config
	Step      int             // the updates that it was trained for
	Tokenizer []byte          // a tokenizer.json, or nil
	Weights   *safetensors.File
	Exported  *ExportOptions // those of an export, whose Weights are expanded as they are read; else nil
	Warnings  []string       // newer files that were passed over as damaged
}

// OpenModel opens a model's, an export's or a checkpoint's file. Given a run's directory, it opens the
// saved model, or the newest checkpoint if that is further on. The caller must close the result.
func OpenModel(path string) (*Model, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, fault.Input("cannot open the model: %w", err)
	}
	if !info.IsDir() {
		return wrap(archive.Open(path))
	}
	steps, err := rundir.Steps(path)
	if err != nil {
		return nil, err
	}
	model, err := wrap(archive.Open(rundir.ModelPath(path)))
	absent := errors.Is(err, fs.ErrNotExist)
	switch {
	case absent && len(steps) == 0:
		return nil, fault.Input("%s holds no model and no checkpoint: give the directory of a training run", path)
	case len(steps) == 0 || err == nil && model.Step >= steps[0]:
		return model, err
	}
	var warnings []string
	if err != nil && !absent {
		warnings = append(warnings, err.Error())
	}
	file, damaged, err := rundir.Newest(path)
	for _, damage := range damaged {
		warnings = append(warnings, damage.Err.Error())
	}
	if model != nil && len(damaged) > 0 && (file == nil || file.Model.Step <= model.Step) {
		// All that is further on is damaged.
		if file != nil {
			_ = file.Close() // It was only read.
		}
		model.Warnings = warnings
		return model, nil
	}
	if model != nil {
		_ = model.Close() // It was only read.
	}
	if model, err = wrap(file, err); err != nil {
		return nil, err
	}
	model.Warnings = warnings
	return model, nil
}

func wrap(file *archive.File, err error) (*Model, error) {
	if err != nil {
		return nil, err
	}
	model := &Model{
		Path: file.Path, Kind: file.Model.Kind, Config: file.Model.Config, Step: file.Model.Step,
		Tokenizer: file.Tokenizer, Weights: file.File,
	}
	if e := file.Export; e != nil {
		model.Exported = &ExportOptions{Layout: Layout(slices.Index(layouts, e.Layout)), BFloat16: e.DType == safetensors.BF16}
	}
	return model, nil
}

// List returns the paths of a run's checkpoints, oldest first.
func List(dir string) ([]string, error) {
	steps, err := rundir.Steps(dir)
	var paths []string
	for _, step := range slices.Backward(steps) {
		paths = append(paths, rundir.CheckpointPath(dir, step))
	}
	return paths, err
}

// header leaves out any training state.
func (m *Model) header() archive.Header {
	return archive.Header{Model: archive.Model{Kind: m.Kind, Config: m.Config, Step: m.Step}, Tokenizer: m.Tokenizer}
}

// Close closes the model's file.
func (m *Model) Close() error { return m.Weights.Close() }
