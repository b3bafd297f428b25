package model

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/nn/bert"
	"github.com/espalier/espalier/nn/family"
	"github.com/espalier/espalier/nn/gpt"
	"github.com/espalier/espalier/nn/llama"
	"github.com/espalier/espalier/nn/marian"
	"github.com/espalier/espalier/nn/t5"
	"github.com/espalier/espalier/nn/transformer"
)

// families is the table of the kinds of model that espalier knows.
var families = []*family.Family{
	&transformer.Family,
	&gpt.Family,
	&llama.Family,
	&t5.Family,
	&marian.Family,
	&bert.Family,
}

// familyOfKind returns nil for a model of the user's own.
func familyOfKind(kind string) *family.Family {
	for _, f := range families {
		if f.Kind == kind {
			return f
		}
	}
	return nil
}

// OfHuggingFace reports whether a network is of a family that Hugging Face's transformers has too.
func OfHuggingFace(network family.Model) bool {
	kind, _ := network.Describe()
	f := familyOfKind(kind)
	return f != nil && f.Types != nil
}

// importConfig returns the family and the network that a config.json describes.
func importConfig(text []byte) (*family.Family, family.Model, error) {
	var header struct {
		Type string `json:"model_type"`
	}
	if err := json.Unmarshal(text, &header); err != nil {
		return nil, nil, err
	}
	var supported []string
	for _, f := range families {
		supported = append(supported, f.Types...)
		if !slices.Contains(f.Types, header.Type) {
			continue
		}
		config, err := f.Import(header.Type, text)
		if err == nil {
			text, err = json.Marshal(config)
		}
		if err != nil {
			return nil, nil, err
		}
		network, err := f.New(text)
		return f, network, err
	}
	return nil, nil, fmt.Errorf("its model_type is %q, and espalier supports %s. A safetensors file of any other model can still be "+
		"inspected, and pruned by magnitude", header.Type, strings.Join(supported, ", "))
}

// Reconfigure returns a network of the same family, with some keys of its config changed. Every family has those of
// [family.Sizes]. With no changes, the result is a copy that has parameters of its own.
func Reconfigure(network family.Model, changes map[string]any) (family.Model, error) {
	kind, config := network.Describe()
	f := familyOfKind(kind)
	if f == nil {
		return nil, fault.Input("a model of the kind %q is of no family that espalier knows, so it cannot be reconfigured", kind)
	}
	var keys map[string]any
	text, err := json.Marshal(config)
	if err == nil {
		err = json.Unmarshal(text, &keys)
	}
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(changes)) {
		if _, known := keys[name]; !known {
			return nil, fault.Input("a %s has no setting %q", network.Shape().Title, name)
		}
		keys[name] = changes[name]
	}
	if text, err = json.Marshal(keys); err != nil {
		return nil, err
	}
	return f.New(text)
}
