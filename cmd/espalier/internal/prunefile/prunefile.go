// Package prunefile prunes the tensors of any safetensors file, and reads scores and masks from others.
//
// A tensor of more than two dimensions is taken as a matrix with its first dimension as rows. What is
// pruned already stays pruned: that is what the file's masks say, or without them its zeros.
package prunefile

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"gorgonia.org/tensor"

	"github.com/espalier/espalier/cmd/espalier/internal/whole"
	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/nn"
	"github.com/espalier/espalier/nn/safetensors"
	"github.com/espalier/espalier/prune"
	"github.com/espalier/espalier/train/checkpoint"
)

// A Job is one file to prune.
type Job struct {
	In, Out     string       // they may be the same
	Config      prune.Config // what it has due at step 0 is done
	MemoryLimit int64
}

// A Result is the state of the new file, and what changed.
type Result struct {
	prune.Report
	Event prune.Event `json:"prune"`
}

// Run writes a copy of In that differs only in the pruned weights, and in any masks saved with them.
// An export stays one, in the same layout. Out appears whole or not at all.
func (j Job) Run(device kernels.Device) (result Result, err error) {
	model, err := Open(j.In)
	if err != nil {
		return result, err
	}
	file := model.Weights
	defer func() { err = errors.Join(err, file.Close()) }()
	if file.Metadata()["espalier.run"] != "" {
		return result, fault.Input("%s is a checkpoint, whose training state and checksum would no longer fit its weights: "+
			"prune the run's model.safetensors, or train on from it with --init", j.In)
	}
	set, leftOut := declare(file, j.Config.Include)
	if !slices.ContainsFunc(set.All(), (*nn.Parameter).IsMatrix) {
		return result, fault.Input("%s has nothing to prune: no F32, F16 or BF16 tensor of two or more dimensions, "+
			"other than biases and buffers", j.In)
	}
	session := nn.NewSession(device, set, nn.Options{MemoryLimit: j.MemoryLimit})
	pruner, err := prune.New(session, j.Config)
	if err != nil {
		return result, err
	}
	defer func() { err = errors.Join(err, session.Close()) }()
	err = whole.Write(j.Out, func(out io.Writer) (err error) {
		if err := session.Start(); err != nil {
			return err
		}
		if result, err = j.prune(file, session, pruner); err != nil {
			return err
		}
		if err := write(out, model, session, result.Report); err != nil {
			return fmt.Errorf("writing %s: %w", j.Out, err)
		}
		return nil
	})
	result.LeftOut = append(leftOut, result.LeftOut...)
	for i, t := range result.Tensors {
		info, _ := file.Lookup(t.Name)
		result.Tensors[i].Shape = info.Shape
	}
	return result, err
}

func (j Job) prune(file *safetensors.File, session *nn.Session, pruner *prune.Pruner) (Result, error) {
	blank, err := pruner.Report()
	if err != nil {
		return Result{}, err
	}
	for _, t := range blank.Tensors {
		if err := j.load(file, session, session.Parameters().Find(t.Name)); err != nil {
			return Result{}, err
		}
	}
	event, err := pruner.AfterUpdate(0)
	if err != nil {
		return Result{}, err
	}
	if event == nil {
		return Result{}, fault.Input("nothing would be pruned: give a sparsity above 0, an N:M pattern, or masks")
	}
	report, err := pruner.Report()
	return Result{report, *event}, err
}

func (j Job) load(file *safetensors.File, session *nn.Session, p *nn.Parameter) error {
	values, err := file.Float32s(p.Name())
	if err != nil {
		return err
	}
	shape := tensor.WithShape(p.Shape()...)
	if err := session.SetWeights(p, tensor.New(shape, tensor.WithBacking(values))); err != nil {
		return err
	}
	var kept []bool
	switch {
	case isSavedMask(file, nn.MaskPrefix+p.Name()):
		if kept, err = readPackedMask(j.In, file, p); err != nil {
			return err
		}
	case slices.Contains(values, 0):
		kept = make([]bool, len(values))
		for i, value := range values {
			kept[i] = value != 0
		}
	default:
		return nil
	}
	return session.SetMask(p, tensor.New(shape, tensor.WithBacking(kept)))
}

// write copies a file, with zeros for the weights that the session has pruned.
func write(out io.Writer, in *checkpoint.Model, session *nn.Session, report prune.Report) error {
	file := in.Weights
	model, err := session.ModelTensors()
	if err != nil {
		return err
	}
	masks := map[string]safetensors.Tensor{}
	for _, t := range model {
		masks[t.Name] = t
	}
	changed := map[string]func(io.Writer) error{}
	for _, t := range report.Tensors {
		changed[t.Name] = func(w io.Writer) error { return writePruned(w, file, session, t.Name) }
		if name := nn.MaskPrefix + t.Name; isSavedMask(file, name) {
			changed[name] = masks[name].Write
		}
	}
	var tensors []safetensors.Tensor
	for _, info := range file.Tensors() {
		t := file.Stored(info.Name)
		if write := changed[info.Name]; write != nil {
			t.Write = write
		}
		tensors = append(tensors, t)
	}
	return writeLike(out, in, tensors)
}

// writePruned clears weights in the stored bytes, so that the others keep their bits whatever their type.
func writePruned(w io.Writer, file *safetensors.File, session *nn.Session, name string) error {
	p := session.Parameters().Find(name)
	mask, err := session.Mask(p)
	if err != nil {
		return err
	}
	data, err := file.Bytes(name)
	if err != nil {
		return err
	}
	size := len(data) / int(p.Size())
	for i, kept := range mask.Bools() {
		if !kept {
			clear(data[i*size:][:size])
		}
	}
	_, err = w.Write(data)
	return err
}
