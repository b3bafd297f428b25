package train

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/espalier/espalier/internal/archive"
	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/model"
	"github.com/espalier/espalier/nn"
	"github.com/espalier/espalier/nn/family"
	"github.com/espalier/espalier/prune"
	"github.com/espalier/espalier/train/data"
)

// ForModel returns c with the defaults that depend on the model. A new run that fine-tunes one of Hugging Face's families
// prunes as [model.Prune] does: the matrices inside the blocks, each by the same share. Their scales differ so much
// that one ranking of them all would nearly empty the smallest.
func (c Config) ForModel(m Model) Config {
	network, known := m.(family.Model)
	if !known || c.Init == "" || c.Prune.Schedule == nil && c.Prune.Start == 0 || !model.OfHuggingFace(network) {
		return c
	}
	if c.Prune.Regrowth.Growth == 0 {
		c.Prune.Scope = cmp.Or(c.Prune.Scope, prune.Module)
	}
	if len(c.Prune.Include) == 0 {
		c.Prune.Include = slices.Clone(network.Shape().Blocks)
		for _, override := range c.Prune.Overrides {
			c.Prune.Include = append(c.Prune.Include, override.Name)
		}
	}
	return c
}

func (t *Trainer) loadInit(m Model) error {
	start := t.sources.start
	if err := t.sameTokenizer(start); err != nil {
		return err
	}
	fresh := missingHead(m, start)
	if err := t.session.LoadModel(start.Weights, fresh...); err != nil {
		return fmt.Errorf("%s: %w", start.Path, err)
	}
	t.inherit(archive.Header{Model: archive.Model{DType: start.DType, LongestTarget: cmp.Or(start.LongestTarget, data.DefaultMaxLength)}, Files: start.Files})
	t.notice("starting from the weights and masks of %s", start.Path)
	if start.MasksFromZeros > 0 {
		totals, err := prune.Measure(t.session)
		if err != nil {
			return err
		}
		t.notice("%d of its matrices were pruned already: their zeros are the masks, and stay zero (%v)", start.MasksFromZeros, totals)
	}
	if len(fresh) > 0 {
		t.notice("it has no head for these labels, so a new one is trained")
		return nil
	}
	// Weights can have the right shapes for a model that uses them otherwise, or uses only some.
	was := modelSettings(archive.Model{Kind: start.Kind, Config: start.Config})
	now := modelSettings(t.header.Model)
	for _, all := range []map[string]string{was, now} {
		maps.DeleteFunc(all, func(name, _ string) bool { return strings.HasSuffix(name, "dropout") })
	}
	if changed := differences(was, now); len(changed) > 0 && start.Kind != "" {
		t.notice("warning: they were trained with other settings (%s)", strings.Join(changed, "; "))
	}
	return nil
}

// missingHead lists the parameters of a classifier's head that a model cannot supply.
func missingHead(m Model, start *model.Model) (fresh []*nn.Parameter) {
	network, known := m.(family.Model)
	if !known {
		return nil
	}
	for _, name := range network.Shape().Head {
		p := m.Parameters().Find(name)
		if stored, _ := start.Weights.Lookup(name); p != nil && !slices.Equal(stored.Shape, p.Shape()) {
			fresh = append(fresh, p)
		}
	}
	return fresh
}

// inherit takes over what a model came with, to give it back in the run's own files.
func (t *Trainer) inherit(from archive.Header) {
	own := &t.header
	own.Model.DType = from.Model.DType
	if own.Model.LongestTarget > 0 {
		own.Model.LongestTarget = max(own.Model.LongestTarget, from.Model.LongestTarget)
	}
	files := map[string][]byte{}
	maps.Copy(files, own.Files)
	maps.Copy(files, from.Files)
	own.Files = files
}

// sameTokenizer refuses a model whose token ids mean something else than the source's.
func (t *Trainer) sameTokenizer(m *model.Model) error {
	if t.tokenizer == nil || !m.HasTokenizer() {
		return nil
	}
	theirs, err := m.Tokenizer()
	if err == nil && !bytes.Equal(theirs.JSON(), t.tokenizer.JSON()) {
		return fault.Input("%s was trained with another tokenizer: load the corpus with that one", m.Path)
	}
	return err
}
