package model

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/espalier/espalier/internal/archive"
	"github.com/espalier/espalier/internal/bitmask"
	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/nn"
	"github.com/espalier/espalier/nn/family"
	"github.com/espalier/espalier/nn/safetensors"
	"github.com/espalier/espalier/prune"
	"github.com/espalier/espalier/prune/calibrate"
	"github.com/espalier/espalier/train/checkpoint"
)

// A Change is a figure of a model, before and after it was pruned or shrunk.
type Change[T int64 | float64] struct {
	Before T `json:"before"`
	After  T `json:"after"`
}

// ChooseMethod returns the method by which [Prune] would prune m. Auto becomes magnitude if m cannot be run, or if a
// setting is one of [RankingOnly]. If calibration text was given, either of those is an error instead.
func (o PruneOptions) ChooseMethod(m *Model) (calibrate.Method, error) {
	if _, err := o.config(); err != nil {
		return 0, err
	}
	_, shapeErr := m.Shape()
	obstacle := cmp.Or(shapeErr, RankingOnly(o.Config))
	switch hasText := o.Calibration.Text != "" || o.Calibration.Windows != 0; {
	case o.Method == calibrate.Magnitude && hasText:
		return 0, fault.Input("the method magnitude reads no text: leave out --calibration and --calibration-windows, or choose another")
	case o.Method == calibrate.Magnitude || obstacle != nil && o.Method == calibrate.Auto && !hasText:
		return calibrate.Magnitude, nil
	case o.Method != calibrate.Auto && o.Scope == prune.Global:
		return 0, fault.Input("%v takes the same share of each matrix: for the scope global, choose the method auto or magnitude", o.Method)
	}
	return o.Method, obstacle
}

// RankingOnly returns an error that names a setting of c which only the method magnitude supports, or nil if it has none.
func RankingOnly(c prune.Config) error {
	var setting string
	switch {
	case c.Scores.Read != nil:
		setting = "--scores"
	case c.Masks.Read != nil:
		setting = "--masks"
	case c.Criterion != prune.Magnitude:
		setting = fmt.Sprint("--criterion ", c.Criterion)
	case c.Scope == prune.ERK || c.Scope == prune.Normalized:
		setting = fmt.Sprint("--scope ", c.Scope)
	case c.Regrowth.Growth != 0:
		setting = "--regrow"
	case c.Start > 0:
		setting = "--start-sparsity"
	default:
		return nil
	}
	return fault.Input("%s is only for the method magnitude, which reads no text", setting)
}

func (o PruneOptions) goal(chosen []matrix) calibrate.Goal {
	goal := calibrate.Goal{Sparsity: o.Sparsity, Pattern: o.Pattern, Scope: o.Scope, Overrides: o.Overrides, Cap: o.Cap}
	if n, m := o.Pattern.Groups(); m > 0 {
		goal.Sparsity = 1 - float64(n)/float64(m)
	}
	for _, x := range chosen {
		goal.Matrices = append(goal.Matrices, x.Name)
	}
	return goal
}

func (m *Model) pruneByCalibration(ctx context.Context, device kernels.Device, chosen []matrix, o PruneOptions, report *PruneReport) (*safetensors.File, error) {
	goal, options := o.goal(chosen), o.Calibration.options(report.Method, o.MemoryLimit)
	if _, err := PlanPrune(device, m, o); err != nil { // This refuses a bad goal before any text is written.
		return nil, err
	}
	report.Event.Scope = prune.Module
	if report.Method == calibrate.Auto {
		report.Event.Scope = cmp.Or(o.Scope, prune.Global)
	}
	if unchanged, reached, err := m.reportUnchanged(chosen, goal, *report); err != nil || reached {
		*report = unchanged
		return m.Weights, err
	}
	text, err := m.sample(ctx, device, o.Calibration, o.Seed, o.MemoryLimit)
	if err != nil {
		return nil, err
	}
	network, err := Reconfigure(m.Network, nil)
	if err != nil {
		return nil, err
	}
	matrices, err := calibrate.Prune(ctx, device, network, m.Weights, text.examples, goal, options)
	if err != nil {
		return nil, err
	}
	masks := map[string]archive.MaskReader{}
	for _, x := range chosen {
		masks[x.Name] = matrices[x.Name].Mask
		if err := m.reportMask(report, x, masks[x.Name]); err != nil {
			return nil, err
		}
	}
	weights, err := m.replaceMasks(masks, func(name string) safetensors.Tensor { return matrices[name].Weights })
	if err != nil {
		return nil, err
	}
	report.Loss, err = text.compare(ctx, device, m, m.withWeights(weights), o.MemoryLimit)
	return weights, err
}

// reportUnchanged reports on the masks that the model has, and whether they are as sparse as the goal. Nothing is then refitted.
func (m *Model) reportUnchanged(chosen []matrix, goal calibrate.Goal, report PruneReport) (_ PruneReport, reached bool, err error) {
	for _, x := range chosen {
		if err := m.reportMask(&report, x, func() (*bitmask.Mask, error) { return m.maskOrFull(x) }); err != nil {
			return report, false, err
		}
	}
	isShort := func(t prune.TensorReport) bool {
		return float64(t.Pruned) < math.Round(goal.Sparsity*float64(t.Weights))
	}
	reached = !slices.ContainsFunc(report.Tensors, isShort)
	if report.Event.Scope == prune.Global {
		reached = !isShort(prune.TensorReport{Weights: report.Weights, Pruned: report.Pruned})
	}
	return report, reached && goal.Pattern == prune.Pattern{} && len(goal.Overrides) == 0, nil
}

func (c Calibration) options(method calibrate.Method, memoryLimit int64) calibrate.Options {
	return calibrate.Options{Method: method, Dir: c.Dir, MemoryLimit: memoryLimit, OnProgress: c.OnProgress, OnNotice: c.OnNotice}
}

// reportMask adds a matrix with its new mask.
func (m *Model) reportMask(report *PruneReport, x matrix, read archive.MaskReader) error {
	before, err := m.maskOrFull(x)
	if err != nil {
		return err
	}
	after, err := read()
	if err != nil {
		return err
	}
	size := x.Elements()
	pruned := size - after.Count()
	event := prune.Event{Count: before.Count() - after.Count()}
	if pruned == size && event.Count > 0 {
		event.Emptied = []string{x.Name}
	}
	event.Scope = report.Event.Scope
	tensor := prune.TensorReport{Name: x.Name, Shape: x.Shape, Sparsity: float64(pruned) / float64(size), Weights: size, Pruned: pruned}
	report.add(prune.Report{Weights: size, Pruned: pruned, Tensors: []prune.TensorReport{tensor}}, event)
	return nil
}

// compare measures two models on the held-out text, if there is any.
func (s sample) compare(ctx context.Context, device kernels.Device, before, after *Model, memoryLimit int64) (*Change[float64], error) {
	if len(s.heldOut) == 0 {
		return nil, nil
	}
	var losses []float64
	for _, m := range []*Model{before, after} {
		loss, err := calibrate.Loss(ctx, device, m.Network, m.Weights, s.heldOut, memoryLimit)
		if err != nil {
			return nil, err
		}
		if math.IsNaN(loss) || math.IsInf(loss, 0) {
			return nil, fmt.Errorf("the loss is %v: the weights of %s are damaged, or too large for the precision", loss, m.Path)
		}
		losses = append(losses, loss)
	}
	return &Change[float64]{losses[0], losses[1]}, nil
}

// PlanPrune returns the most memory that [Prune] needs on a device at once, by a method that calibrates. The model needs
// no weights, and no text is read.
func PlanPrune(target kernels.Target, m *Model, o PruneOptions) (nn.Plan, error) {
	examples, err := o.Calibration.worstCase(m)
	if err != nil {
		return nn.Plan{}, err
	}
	var chosen []matrix
	if len(m.matrices) > 0 { // Options.NoWeights lists none, and the plan is then for all the blocks.
		config, err := o.config()
		if err == nil {
			chosen, _, err = m.choose(config)
		}
		if err != nil {
			return nn.Plan{}, err
		}
	}
	return calibrate.Plan(target, m.Network, examples, o.goal(chosen), calibrate.Options{Method: o.Method})
}

// worstCase returns made-up examples for a plan: a batch with the most of them, and the longest one.
func (c Calibration) worstCase(m *Model) ([]nn.Example, error) {
	shape, err := m.Shape()
	if err == nil {
		c, err = c.resolved(m)
	}
	if err != nil {
		return nil, err
	}
	example := func(length int) nn.Example {
		tokens := make([]int32, length)
		return nn.Example{Tokens: map[family.Task]map[string][]int32{
			family.Generate: {"input": tokens, "target": tokens}, family.Translate: {"source": tokens, "target": tokens},
			family.Classify: {"input": tokens, "label": {0}},
		}[shape.Task]}
	}
	return append(slices.Repeat([]nn.Example{example(1)}, calibrate.BatchTokens), example(max(c.Context, c.MaxLength))), nil
}

// compareSizes measures two models as compact exports.
func compareSizes(before, after *Model) (*Change[int64], error) {
	var was, is counter
	err := cmp.Or(before.export(&was, checkpoint.ExportOptions{}), after.export(&is, checkpoint.ExportOptions{}))
	return &Change[int64]{int64(was), int64(is)}, err
}

type counter int64

func (c *counter) Write(data []byte) (int, error) {
	*c += counter(len(data))
	return len(data), nil
}
