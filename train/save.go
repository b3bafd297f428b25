package train

import (
	"encoding/json"
	"errors"
	"io"
	"path/filepath"

	"github.com/espalier/espalier/train/internal/archive"
	"github.com/espalier/espalier/train/internal/rundir"
)

// save writes a checkpoint of the step just made. Older ones go only once it is on the disk.
func (t *Trainer) save() (err error) {
	if t.dir == nil || t.saved == t.state.Step {
		return nil
	}
	header := t.header
	header.Model.Step = t.state.Step
	if header.Run, err = json.Marshal(t.state); err != nil {
		return err
	}
	tensors, err := t.session.StateTensors()
	if err = errors.Join(err, t.log.Sync()); err != nil {
		return err
	}
	write := func(w io.Writer) error { return archive.Write(w, header, tensors) }
	if err := t.dir.Replace(rundir.CheckpointPath(t.dir.Path, t.state.Step), write); err != nil {
		return err
	}
	t.saved = t.state.Step
	return t.dir.Thin(t.config.Keep, t.state.Best.Step)
}

// saveModel writes the finished model, unless that has been done. It is complete in itself; model.json
// and tokenizer.json are copies of its parts, for other tools.
func (t *Trainer) saveModel() error {
	if t.dir == nil {
		return nil
	}
	path, header := rundir.ModelPath(t.dir.Path), t.header
	header.Model.Step = t.state.Step
	if old, err := archive.Open(path); err == nil {
		if err := old.Close(); err != nil || old.Model.Step == t.state.Step {
			return err
		}
	}
	description, err := json.MarshalIndent(struct {
		Version int `json:"version"`
		archive.Model
	}{archive.Version, header.Model}, "", "  ")
	if err != nil {
		return err
	}
	tensors, err := t.session.ModelTensors()
	if err = errors.Join(err, t.saveBytes("model.json", append(description, '\n'))); err != nil {
		return err
	}
	if header.Tokenizer != nil {
		if err := t.saveBytes("tokenizer.json", header.Tokenizer); err != nil {
			return err
		}
	}
	return t.dir.Replace(path, func(w io.Writer) error { return archive.Write(w, header, tensors) })
}

func (t *Trainer) saveBytes(name string, data []byte) error {
	return t.dir.Replace(filepath.Join(t.dir.Path, name), func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

// lastCheckpoint says where a run that has failed can be taken up.
func (t *Trainer) lastCheckpoint() string {
	if t.dir == nil || t.saved == 0 {
		return "no checkpoint has been saved"
	}
	return "the last good checkpoint is " + rundir.CheckpointPath(t.dir.Path, t.saved)
}
