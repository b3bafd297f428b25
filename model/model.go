package model

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/espalier/espalier/internal/archive"
	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/internal/hub"
	"github.com/espalier/espalier/internal/rundir"
	"github.com/espalier/espalier/nn/family"
	"github.com/espalier/espalier/nn/safetensors"
	"github.com/espalier/espalier/prune"
	"github.com/espalier/espalier/train/checkpoint"
	"github.com/espalier/espalier/train/tokenizer"
)

// A Model is an open model. Its Weights are those of the Network's parameters, by their names. Where the files
// have no masks, the zeros of a pruned matrix stand for them.
type Model struct {
	*checkpoint.Model
	// Network is nil unless the model is of a known family.
	Network family.Model
	// MasksFromZeros counts the matrices whose masks were read from their zeros.
	MasksFromZeros int

	names     []string // by which the user knows it, or the models that it was made of
	tokenizer func() (*tokenizer.Tokenizer, error)
	matrices  []matrix
	leftOut   []prune.LeftOut // tensors that look like matrices, but are no weights
	// These say how it lay on the disk. At most one is set.
	folder *folderLayout
	bare   *safetensors.File
	// keepsLayout makes a file of the layout that was read the default, and not a compact export.
	keepsLayout bool
}

// Saved is a [*Model] or a [*checkpoint.Model].
type Saved interface{ Stored() *checkpoint.Model }

// Options are the settings of [Open]. The zero value is useful.
type Options struct {
	// NoWeights is for a caller that needs only the network and the tokenizer. The weights of a Hugging Face model
	// are then not downloaded or read, and are nil.
	NoWeights bool
	OnNotice  func(string) // told of each large download, and of damaged files that were passed over
}

// Open opens a model by its path, or by its name on the hub: OWNER/NAME or OWNER/NAME@REVISION. Where OWNER is a
// local directory, that is a path. A setting that espalier does not implement is refused by name. The caller must
// close the result.
func Open(ctx context.Context, name string, options Options) (*Model, error) {
	m, err := open(ctx, name, options)
	if err != nil {
		return nil, err
	}
	for _, warning := range m.Warnings {
		if options.OnNotice != nil {
			options.OnNotice(fmt.Sprintf("warning: %s; using %s", warning, m.Path))
		}
	}
	m.names = []string{name}
	if options.NoWeights {
		return m, nil
	}
	if err := m.findMatrices(); err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", m.Path, err), m.Close())
	}
	return m, nil
}

func open(ctx context.Context, name string, options Options) (*Model, error) {
	info, err := os.Stat(name)
	switch {
	case err != nil && onHub(name):
		repository, err := hub.Open(name, options.OnNotice)
		if err != nil {
			return nil, err
		}
		return openFolder(ctx, folder{name, repository.File}, options)
	case err != nil && !strings.ContainsAny(name, "./"):
		return nil, fault.Input("cannot open the model: %w; a model on the hub goes by its whole name, such as distilbert/distilgpt2", err)
	case err != nil:
		return nil, fault.Input("cannot open the model: %w", err)
	case info.IsDir() && exists(filepath.Join(name, configFile)) && !rundir.IsRun(name):
		return openFolder(ctx, localFolder(name), options)
	case !info.IsDir():
		file, err := safetensors.Open(name)
		if err != nil {
			return nil, err
		}
		if !archive.Ours(file) {
			return openBare(name, file)
		}
		if err := file.Close(); err != nil {
			return nil, err
		}
	}
	stored, err := checkpoint.OpenModel(name)
	if err != nil {
		return nil, err
	}
	m, err := From(stored)
	if err != nil {
		return nil, errors.Join(err, stored.Close())
	}
	return m, nil
}

func onHub(name string) bool {
	owner, _, _ := strings.Cut(name, "/")
	status, err := os.Stat(owner)
	return hub.IsName(name) && !isFile(name) && (err != nil || !status.IsDir())
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// isFile reports whether a name is that of a safetensors file, and not of a folder.
func isFile(name string) bool { return strings.EqualFold(filepath.Ext(name), ".safetensors") }

// From returns the network and the tokenizer of a model that is open already.
func From(saved Saved) (*Model, error) {
	if m, ok := saved.(*Model); ok {
		return m, nil
	}
	m := newModel(saved.Stored())
	if f := familyOfKind(m.Kind); f != nil {
		var err error
		if m.Network, err = f.New(m.Config); err != nil {
			return nil, fault.Input("%s: %w", m.Path, err)
		}
	}
	return m, nil
}

func newModel(stored *checkpoint.Model) *Model {
	m := &Model{Model: stored}
	m.tokenizer = sync.OnceValues(m.readTokenizer)
	return m
}

// withWeights returns a model that is like m, but for its weights.
func (m *Model) withWeights(weights *safetensors.File) *Model {
	changed, stored := *m, *m.Model
	changed.Model, stored.Weights = &stored, weights
	return &changed
}

// IsFolder reports whether the weights are read from a Hugging Face folder.
func (m *Model) IsFolder() bool { return m.folder != nil }

// Tokenizer returns the model's tokenizer, or why it has none.
func (m *Model) Tokenizer() (*tokenizer.Tokenizer, error) { return m.tokenizer() }

// HasTokenizer reports whether the model has any of a tokenizer's files.
func (m *Model) HasTokenizer() bool {
	return slices.ContainsFunc(tokenizer.FileNames, func(name string) bool { return m.Files[name] != nil })
}

func (m *Model) readTokenizer() (*tokenizer.Tokenizer, error) {
	if !m.HasTokenizer() {
		return nil, fault.Input("%s has no tokenizer, so it cannot read text", m.Path)
	}
	text, err := tokenizer.FromFiles(m.Files)
	if err != nil {
		return nil, fault.Input("the tokenizer of %s: %w", m.Path, err)
	}
	if m.Network != nil && text.Size() > m.Network.Shape().Vocab {
		return nil, fault.Input("the tokenizer of %s has %d tokens, but the model only %d", m.Path, text.Size(), m.Network.Shape().Vocab)
	}
	return text, nil
}

// Shape returns the shape of a model of a known family, and refuses any other.
func (m *Model) Shape() (family.Shape, error) {
	switch {
	case m.Network != nil:
		return m.Network.Shape(), nil
	case m.bare != nil && exists(filepath.Join(filepath.Dir(m.Path), configFile)):
		return family.Shape{}, fault.Input("%s holds only weights: name its folder, which has the config and the tokenizer", m.Path)
	case m.bare != nil:
		return family.Shape{}, fault.Input("%s holds only weights, with no config or tokenizer, so it cannot be run", m.Path)
	}
	return family.Shape{}, fault.Input("%s is a model of the kind %q, which only the program that trained it can run", m.Path, m.Kind)
}

// Require returns the shape of a model that is ready for a task, or why it is not.
func (m *Model) Require(task family.Task) (family.Shape, error) {
	shape, err := m.Shape()
	switch {
	case err != nil:
	case shape.Task != task:
		err = fault.Input("%s is %s, and does not %v: `espalier %v` and `espalier eval` read it", m.Path, shape.Task.Noun(), task, shape.Task)
	case task == family.Classify && len(shape.Labels) == 0:
		err = fault.Input("%s has no head to classify with: train one on labelled text, with `espalier train --init`", m.Path)
	}
	return shape, err
}

// Close closes the model's files. A model that was made of this one, as by [Prune], reads from them too.
func (m *Model) Close() error {
	if m.Weights == nil {
		return nil
	}
	return m.Weights.Close()
}
