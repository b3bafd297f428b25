package train

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"path/filepath"

	"github.com/espalier/espalier/internal/archive"
	"github.com/espalier/espalier/internal/output"
	"github.com/espalier/espalier/internal/rundir"
	"github.com/espalier/espalier/nn"
	"github.com/espalier/espalier/nn/safetensors"
	"github.com/espalier/espalier/train/dist/ranks"
)

// A backgroundSave is a checkpoint on its way to the disk.
type backgroundSave struct {
	step     int
	done     chan error // nil when there is none
	snapshot bytes.Buffer
}

const saving ranks.Activity = "saving"

// save has rank 0 write a checkpoint, to which every rank gives its share of the optimizer's state, and tells all how that went.
func (t *Trainer) save() error {
	defer t.ranks.doing(saving)()
	own := t.awaitSave()
	due, err := fromLeader(t.ranks, t.dir != nil && t.saved != t.state.Step, own)
	if err != nil {
		return err
	}
	if due {
		err = t.session.GatherState(func(tensors []safetensors.Tensor) {
			if t.ranks.leads() {
				own = t.writeCheckpoint(tensors)
			}
		})
	}
	if err != nil {
		return err
	}
	return t.agreeOnSave(own)
}

func (t *Trainer) agreeOnSave(own error) (err error) {
	t.saved, err = fromLeader(t.ranks, t.saved, own)
	return err
}

// writeCheckpoint writes a checkpoint of the step just made. Older ones go only once it is on the disk.
//
// A GPU's state is copied to the host, and training goes on while that is written. On the CPU such a copy
// would come out of the planned memory, so there training waits.
func (t *Trainer) writeCheckpoint(tensors []safetensors.Tensor) (err error) {
	header, step, best := t.header, t.state.Step, t.state.Best.Step
	header.Model.Step = step
	if header.Run, err = json.Marshal(t.state); err != nil {
		return err
	}
	header.Packed = packedShapes(t.session.Parameters(), tensors)
	b, hasOldModel := &t.background, t.hasOldModel
	t.hasOldModel = false
	write := func(w io.Writer) error { return archive.Write(w, header, tensors) }
	store := func(write func(io.Writer) error) error {
		if err := t.log.Sync(); err != nil {
			return err
		}
		if err := t.dir.Replace(rundir.CheckpointPath(t.dir.Path, step), write); err != nil {
			return err
		}
		if hasOldModel { // From now on it would pass for this run's.
			if err := t.dir.RemoveModel(); err != nil {
				return err
			}
		}
		return t.dir.Thin(t.config.Keep, best)
	}
	if t.device.Info().Kind != "cuda" {
		return t.noteSave(step, store(write))
	}
	b.snapshot.Reset()
	b.snapshot.Grow(snapshotBytes(header, tensors))
	if err := write(&b.snapshot); err != nil {
		return err
	}
	b.step, b.done = step, make(chan error, 1)
	go func() {
		b.done <- store(func(w io.Writer) error {
			_, err := b.snapshot.WriteTo(w)
			return err
		})
	}()
	return nil
}

// packedShapes gives the shape of each matrix of which tensors have only the kept weights.
func packedShapes(parameters *nn.Parameters, tensors []safetensors.Tensor) map[string][2]int {
	shapes := map[string][2]int{}
	for _, tensor := range tensors {
		if p := parameters.Find(tensor.Name); p != nil && p.IsMatrix() && len(tensor.Shape) == 1 {
			shapes[tensor.Name] = [2]int(p.Shape())
		}
	}
	return shapes
}

// snapshotBytes is a little over the size of a checkpoint. A buffer left to grow would need up to three times that.
func snapshotBytes(header archive.Header, tensors []safetensors.Tensor) int {
	const escaping, entry = 2, 256
	size := escaping * (len(header.Run) + len(header.Model.Config))
	for _, content := range header.Files {
		size += escaping * len(content)
	}
	for _, tensor := range tensors {
		size += tensor.DType.Size()*int(tensor.Elements()) + len(tensor.Name) + entry
	}
	return size
}

func (t *Trainer) noteSave(step int, err error) error {
	if err == nil {
		t.saved = step
	}
	return err
}

// awaitSave waits for the checkpoint that is being written, if there is one.
func (t *Trainer) awaitSave() error {
	b := &t.background
	if b.done == nil {
		return nil
	}
	err := <-b.done
	b.done = nil
	return t.noteSave(b.step, err)
}

// pollSave is awaitSave if that would not wait.
func (t *Trainer) pollSave() error {
	if len(t.background.done) == 0 {
		return nil
	}
	return t.awaitSave()
}

// saveModel is save for the finished model.
func (t *Trainer) saveModel() error {
	defer t.ranks.doing(saving)()
	return t.ranks.agree(t.writeModel())
}

// writeModel writes the finished model, unless that has been done. It is complete in itself; model.json
// and tokenizer.json are copies of its parts, for other tools.
func (t *Trainer) writeModel() error {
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
	if err = errors.Join(err, t.saveBytes(rundir.DescriptionName, append(description, '\n'))); err != nil {
		return err
	}
	if text := header.Files[archive.TokenizerFile]; text != nil {
		if err := t.saveBytes(archive.TokenizerFile, text); err != nil {
			return err
		}
	}
	return t.dir.Replace(path, func(w io.Writer) error { return archive.Write(w, header, tensors) })
}

func (t *Trainer) saveBytes(name string, data []byte) error {
	return t.dir.Replace(filepath.Join(t.dir.Path, name), output.Bytes(data))
}

// lastCheckpoint says where a run that has failed can be taken up.
func (t *Trainer) lastCheckpoint() string {
	if t.config.Dir == "" || t.saved == 0 {
		return "no checkpoint has been saved"
	}
	return "the last good checkpoint is " + rundir.CheckpointPath(t.config.Dir, t.saved)
}
