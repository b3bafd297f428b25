package model

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/espalier/espalier/internal/archive"
	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/nn/safetensors"
	"github.com/espalier/espalier/prune"
	"github.com/espalier/espalier/prune/calibrate"
)

// PruneOptions are the settings of [Prune].
type PruneOptions struct {
	// Sparsity is the share of the chosen matrices' weights to prune. An N:M pattern has its own, and masks need none.
	Sparsity float64
	// Method is by default the one that keeps the most of the model: see [PruneOptions.ChooseMethod].
	Method      calibrate.Method
	Calibration Calibration // for every method but magnitude
	// Config says which weights go, and has no schedule. By default only the matrices inside the model's blocks are
	// pruned. An embedding, positions or an output head must be included, and only magnitude prunes them. Each matrix
	// loses the same share, but with the method auto the default scope is global.
	prune.Config
	MemoryLimit int64 // as in [nn.Options]
}

// A PruneReport is the state of the matrices that [Prune] chose, and what changed.
type PruneReport struct {
	prune.Report
	OverallSparsity float64          `json:"overall_sparsity"` // as in [prune.Totals]
	Event           prune.Event      `json:"prune"`
	Method          calibrate.Method `json:"method"`
	// These are only for a method that calibrates. The loss is in nats, on text that was held out, and a model without a
	// head has none. The bytes are those of a compact export.
	Loss  *Change[float64] `json:"loss,omitempty"`
	Bytes *Change[int64]   `json:"export_bytes,omitempty"`
}

// Prune returns m with more of its weights pruned. What is pruned already counts toward the sparsity. Magnitude and Wanda
// change no weight that they keep, and no method changes a tensor that it does not prune. The result reads those from
// m's files.
func Prune(ctx context.Context, device kernels.Device, m *Model, options PruneOptions) (_ *Model, report PruneReport, err error) {
	config, err := options.config()
	if err != nil {
		return nil, report, err
	}
	if report.Method, err = options.ChooseMethod(m); err != nil {
		return nil, report, err
	}
	var chosen []matrix
	if chosen, report.LeftOut, err = m.choose(config); err != nil {
		return nil, report, err
	}
	var weights *safetensors.File
	if report.Method == calibrate.Magnitude {
		weights, err = m.pruneByScore(ctx, device, chosen, config, options.MemoryLimit, &report)
	} else {
		weights, err = m.pruneByCalibration(ctx, device, chosen, options, &report)
	}
	if err != nil {
		return nil, report, err
	}
	pruned := m.withWeights(weights)
	openedAsFile := len(m.names) == 1 && m.names[0] == m.Path && m.folder == nil
	pruned.keepsLayout = m.bare != nil || openedAsFile && !archive.IsCheckpoint(m.Weights)
	census, err := Inspect(pruned)
	report.OverallSparsity = census.OverallSparsity
	if err == nil && report.Method != calibrate.Magnitude {
		report.Bytes, err = compareSizes(m, pruned)
	}
	return pruned, report, err
}

// pruneByScore is the method magnitude, by any criterion. It holds only the new masks in memory.
func (m *Model) pruneByScore(
	ctx context.Context, device kernels.Device, chosen []matrix, config prune.Config, memoryLimit int64, report *PruneReport,
) (*safetensors.File, error) {
	config.Include, config.Exclude = nil, nil
	job := pruneJob{Model: m, device: device, memoryLimit: memoryLimit, masks: map[string]archive.MaskReader{}, report: report}
	for _, group := range groups(chosen, config) {
		if err := cmp.Or(ctx.Err(), job.run(group, config)); err != nil {
			return nil, err
		}
	}
	return m.replaceMasks(job.masks, func(name string) safetensors.Tensor { return archive.Masked(m.Weights, name, job.masks[name]) })
}

func (o PruneOptions) config() (prune.Config, error) {
	c := o.Config
	c.Scope = cmp.Or(c.Scope, prune.Module)
	switch _, group := c.Pattern.Groups(); {
	case c.Schedule != nil || c.Regrowth.Growth != 0:
		return c, fault.Input("a schedule and regrowth are for training: to prune at once, set only the sparsity")
	case c.Criterion.Noise() != 0:
		return c, fault.Input("the criterion %q is learned in training: use it with espalier train --init", c.Criterion)
	case c.Criterion == prune.Saliency:
		return c, fault.Input("saliency needs gradients, which a file does not have: use it in training, or give --scores")
	case o.Sparsity != 0 || group > 0:
		c.Schedule = prune.OneShot{Final: o.Sparsity}
	case c.Masks.Read == nil:
		return c, fault.Input("nothing would be pruned: give a --sparsity above 0, an N:M --pattern, or --masks")
	}
	return c.Resolve(0)
}

// choose sorts the tensors into those to prune and those to leave.
func (m *Model) choose(c prune.Config) (chosen []matrix, leftOut []prune.LeftOut, err error) {
	var all, prunable []string
	for _, info := range m.Weights.Tensors() {
		all = append(all, info.Name)
	}
	leftOut = slices.Clone(m.leftOut)
	for _, x := range m.matrices {
		names := m.namesOf(x)
		all, prunable = append(all, names...), append(prunable, names...)
		if reason := x.reasonToLeave(c, names); reason != "" {
			leftOut = append(leftOut, prune.LeftOut{Name: x.Name, Reason: reason})
		} else {
			chosen = append(chosen, x)
		}
	}
	for i, pattern := range slices.Concat(c.Include, c.Exclude) {
		// To exclude a bias is needless, but no mistake.
		if len(prunable) > 0 && !matchesAny([]string{pattern}, prunable...) && (i < len(c.Include) || !matchesAny([]string{pattern}, all...)) {
			return nil, nil, fault.Input("%q matches no matrix that can be pruned: it must match a whole name, "+
				"such as %q, and * stands for any text", pattern, prunable[len(prunable)-1])
		}
	}
	if len(chosen) > 0 {
		return chosen, leftOut, nil
	}
	text := fmt.Sprintf("%s has nothing to prune: no matrix of F32, F16 or BF16 weights is left", m.Path)
	const mostListed = 10
	for _, left := range leftOut[:min(len(leftOut), mostListed)] {
		text += fmt.Sprintf("\n  %s: %s", left.Name, left.Reason)
	}
	return nil, nil, fault.Input("%s", text)
}

// namesOf lists all that a user may call a matrix: its own name, its copies', and those in its folder.
func (m *Model) namesOf(x matrix) []string {
	names := append([]string{x.Name}, x.copies...)
	if m.folder != nil {
		for _, c := range m.folder.tensors {
			if slices.Contains(c.parts, x.Name) {
				names = append(names, c.Name)
			}
		}
	}
	return names
}

func (x matrix) reasonToLeave(c prune.Config, names []string) string {
	overridden := slices.ContainsFunc(c.Overrides, func(o prune.Override) bool { return prune.Match(o.Name, x.Name) })
	excluder := slices.IndexFunc(c.Exclude, func(pattern string) bool { return matchesAny([]string{pattern}, names...) })
	switch {
	case excluder >= 0:
		return fmt.Sprintf("%q excludes it", c.Exclude[excluder])
	case x.role == buffer && !slices.Contains(c.Include, x.Name):
		return "it is named as a bias or a buffer; to prune it, include it by its full name"
	case len(c.Include) > 0 && !matchesAny(c.Include, names...):
		return "it is not among those included"
	case len(c.Include) == 0 && x.role == outside && !overridden && c.Schedule != nil:
		return "it is an embedding, positions or an output head; to prune it, include it"
	case c.Pattern != prune.Pattern{} && x.input == unknownAxis:
		return fmt.Sprintf("the pattern %v runs along a layer's inputs, and the file does not show which of its axes %v those are", c.Pattern, x.Shape)
	}
	_, rows, cols := x.view(c.Pattern)
	return c.Pattern.Misfit(rows, cols)
}

// groups divides the matrices into those that must be on the device together. Where each is pruned on its own, that
// keeps the memory far below the model's size.
func groups(chosen []matrix, c prune.Config) (all [][]matrix) {
	const mostWeights = 1 << 25
	if c.Scope != prune.Module || len(c.Overrides) > 0 || c.Masks.Read != nil {
		return [][]matrix{chosen}
	}
	weights := int64(mostWeights)
	for _, x := range chosen {
		if weights += x.Elements(); weights > mostWeights {
			all, weights = append(all, nil), x.Elements()
		}
		all[len(all)-1] = append(all[len(all)-1], x)
	}
	return all
}
