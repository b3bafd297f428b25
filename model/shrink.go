package model

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strconv"

	"github.com/espalier/espalier/internal/archive"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/prune/calibrate"
)

// ShrinkOptions are the settings of [Shrink].
type ShrinkOptions struct {
	calibrate.ShrinkGoal
	Calibration Calibration
	Seed        uint64 // for the choice of text
	MemoryLimit int64  // as in [nn.Options]
}

// A ShrinkReport says what [Shrink] has made of a model.
type ShrinkReport struct {
	Sparsity float64       `json:"sparsity"` // the share of the blocks' weights that is gone
	Weights  Change[int64] `json:"weights"`  // of the whole model
	Layers   Change[int64] `json:"layers"`   // of all its stacks
	Heads    Change[int64] `json:"heads"`
	Hidden   Change[int64] `json:"hidden"`
	// KeptLayers has, for each stack, the old numbers of the layers that are left.
	KeptLayers [][]int `json:"kept_layers"`
	// These are as in a [PruneReport].
	Loss  *Change[float64] `json:"loss,omitempty"`
	Bytes *Change[int64]   `json:"export_bytes"`
}

// Shrink returns an ordinary smaller model: m without some of its neurons, heads and layers, and with the rest refitted.
// The result reads what has not changed from m's files.
func Shrink(ctx context.Context, device kernels.Device, m *Model, o ShrinkOptions) (_ *Model, report ShrinkReport, err error) {
	examples, err := o.Calibration.worstCase(m)
	if err == nil {
		_, err = calibrate.PlanShrink(device, m.Network, examples, o.ShrinkGoal) // This refuses a bad goal before any text is written.
	}
	if err != nil {
		return nil, report, err
	}
	text, err := m.sample(ctx, device, o.Calibration, o.Seed, o.MemoryLimit)
	if err != nil {
		return nil, report, err
	}
	network, err := Reconfigure(m.Network, nil)
	if err != nil {
		return nil, report, err
	}
	shrunk, err := calibrate.Shrink(ctx, device, network, m.Weights, text.examples, o.ShrinkGoal, o.Calibration.options(calibrate.Auto, o.MemoryLimit))
	if err != nil {
		return nil, report, err
	}
	smaller, err := m.withNetwork(shrunk)
	if err != nil {
		return nil, report, err
	}
	was, is := m.Network.Shape(), smaller.Network.Shape()
	report = ShrinkReport{
		Sparsity: float64(shrunk.Before-shrunk.After) / float64(shrunk.Before), KeptLayers: shrunk.Layers,
		Weights: Change[int64]{m.countWeights(), smaller.countWeights()},
		Layers:  Change[int64]{int64(was.Layers + was.DecoderLayers), int64(is.Layers + is.DecoderLayers)},
		Heads:   Change[int64]{int64(was.Heads), int64(is.Heads)}, Hidden: Change[int64]{int64(was.Hidden), int64(is.Hidden)},
	}
	if report.Bytes, err = compareSizes(m, smaller); err != nil {
		return nil, report, err
	}
	report.Loss, err = text.compare(ctx, device, m, smaller, o.MemoryLimit)
	return smaller, report, err
}

func (m *Model) countWeights() (weights int64) {
	for _, p := range m.Network.Parameters().All() {
		weights += p.Size()
	}
	return weights
}

// withNetwork returns a model with m's companion files, and any heads that m does not use.
func (m *Model) withNetwork(shrunk *calibrate.Shrunk) (*Model, error) {
	tensors := slices.Clone(shrunk.Tensors)
	for _, info := range m.Weights.Tensors() {
		if !archive.Reserved(info.Name) && m.Network.Parameters().Find(info.Name) == nil {
			tensors = append(tensors, m.Weights.Stored(info.Name))
		}
	}
	weights, err := m.Weights.Derive(tensors)
	if err != nil {
		return nil, err
	}
	smaller := m.withWeights(weights)
	smaller.Network, smaller.folder, smaller.matrices, smaller.MasksFromZeros = shrunk.Network, nil, nil, 0
	_, config := shrunk.Network.Describe()
	if smaller.Config, err = json.Marshal(config); err != nil {
		return nil, err
	}
	if smaller.Files, err = withLayerTypes(m.Files, shrunk.Layers[0]); err != nil {
		return nil, err
	}
	return smaller, smaller.findMatrices()
}

// withLayerTypes leaves config.json's list of the kinds of layer, if it has one, with those that are kept.
func withLayerTypes(files map[string][]byte, kept []int) (_ map[string][]byte, err error) {
	const key = "layer_types"
	var config map[string]json.RawMessage
	var types, left []string
	if json.Unmarshal(jsonText(files[configFile]), &config) != nil || json.Unmarshal(config[key], &types) != nil || len(types) <= slices.Max(kept) {
		return files, nil //nolint:nilerr // There is no such list.
	}
	for _, layer := range kept {
		left = append(left, types[layer])
	}
	if config[key], err = json.Marshal(left); err != nil {
		return nil, err
	}
	config["num_hidden_layers"] = strconv.AppendInt(nil, int64(len(kept)), 10) // The two must agree.
	files = maps.Clone(files)
	files[configFile], err = indented(config)
	return files, err
}
