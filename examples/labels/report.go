package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/nn"
	"github.com/espalier/espalier/train/checkpoint"
)

// report loads the run's saved model, explains the first documents, and scores them all.
func (h heldOut) report(ctx context.Context, out io.Writer, dev kernels.Device, m *model, s settings) (err error) {
	saved, err := checkpoint.OpenModel(s.dir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, saved.Close()) }()
	var capacity nn.Capacity
	for i := range h.examples {
		capacity = capacity.Cover(h.examples[i : i+1])
	}
	session := nn.NewSession(dev, m.Parameters(), nn.Options{MemoryLimit: s.memoryBytes()})
	probabilities, weights := m.probabilities(session, capacity), m.weights(session, capacity)
	if err := session.Start(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, session.Close()) }()
	if err := session.LoadModel(saved.Weights); err != nil {
		return err
	}

	file, err := os.Create(filepath.Join(s.dir, "attention.jsonl"))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	for index := range min(s.show, len(h.documents)) {
		e, err := h.explain(index, probabilities, weights)
		if err != nil {
			return err
		}
		e.print(out, m.Window)
		if err := errors.Join(json.NewEncoder(file).Encode(e), ctx.Err()); err != nil {
			return err
		}
	}

	if len(labelsOf(h.documents)) == 0 {
		_, err = fmt.Fprintln(out, "no F1, since these documents have no labels")
		return err
	}
	t, err := h.score(ctx, probabilities)
	if err == nil {
		_, err = fmt.Fprintf(out, "micro F1 %.3f, macro F1 %.3f\n", t.micro(), t.macro())
	}
	return err
}
