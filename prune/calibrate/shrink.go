package calibrate

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/internal/output"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/nn"
	"github.com/espalier/espalier/nn/family"
	"github.com/espalier/espalier/nn/safetensors"
	"github.com/espalier/espalier/prune"
)

// A ShrinkGoal says what [Shrink] takes from a model.
type ShrinkGoal struct {
	Sparsity float64 // the least share of the weights of the blocks' matrices that goes
	// Layers go from each stack, and Heads from each attention. Where one is nil, the number that is estimated to cost
	// the least goes. Neurons make up the rest.
	Layers, Heads *int
}

// Shrunk is a smaller model.
type Shrunk struct {
	Network family.Model
	// Tensors has one for each of its parameters, which is read from the old weights or from [Options.Dir] each time
	// that it is needed.
	Tensors []safetensors.Tensor
	Layers  [][]int // for each stack, the old numbers of those that are left
	// Before and After count the weights of the blocks' matrices.
	Before, After int64
}

// Shrink removes whole layers, heads and neurons, and refits the matrices that remain as [Auto] does. Every layer that is
// left has the same shape. The arguments are as for [Prune].
func Shrink(
	ctx context.Context, device kernels.Device, network family.Model, weights nn.Weights, examples []nn.Example, goal ShrinkGoal, options Options,
) (*Shrunk, error) {
	j, candidates, err := newShrinkingJob(device, network, weights, examples, goal, options)
	if err != nil {
		return nil, err
	}
	var cuts []family.Cut
	for _, c := range candidates {
		cuts = append(cuts, c.Cut)
	}
	if err := j.begin(ctx, cuts); err != nil {
		return nil, err
	}
	chosen := j.choose(candidates)
	j.notice("the smaller model: %v", chosen.network.Shape())
	j.setGoals(chosen)
	matrices, err := j.fitAll(ctx)
	if err != nil {
		return nil, err
	}
	return j.assemble(chosen, matrices)
}

// PlanShrink is [Plan] for [Shrink].
func PlanShrink(target kernels.Target, network family.Model, examples []nn.Example, goal ShrinkGoal) (nn.Plan, error) {
	j, _, err := newShrinkingJob(target, network, nil, examples, goal, Options{})
	if err != nil {
		return nn.Plan{}, err
	}
	return j.plan()
}

func newShrinkingJob(
	target kernels.Target, network family.Model, weights nn.Weights, examples []nn.Example, goal ShrinkGoal, options Options,
) (*job, []candidate, error) {
	switch none := func(count *int) bool { return count == nil || *count == 0 }; {
	case options.Method != Auto:
		return nil, nil, fault.Input("only the method auto shrinks a model")
	case !(goal.Sparsity >= 0 && goal.Sparsity < 1):
		return nil, nil, fault.Input("the sparsity is %v, but must be at least 0 and below 1", goal.Sparsity)
	case goal.Sparsity == 0 && none(goal.Layers) && none(goal.Heads):
		return nil, nil, fault.Input("nothing would be removed: give a --sparsity above 0")
	}
	j, err := newJob(target, network, weights, examples, options)
	if err != nil {
		return nil, nil, err
	}
	j.shrinking, j.pattern = true, prune.Columns(prune.L2)
	candidates, err := j.candidates(goal)
	return j, candidates, err
}

// setGoals has heads and neurons go as columns of each sublayer's last matrix. Until the end, all keep their shapes.
func (j *job) setGoals(chosen choice) {
	j.removed = chosen.removed
	for _, sub := range j.sublayers {
		if j.removed[sub] {
			continue
		}
		for _, p := range sub.matrices() {
			j.goals[p] = new(matrixGoal)
		}
		last := j.goals[sub.output()]
		if sub.feedForward {
			last.pattern, last.pruned = j.pattern, int64(chosen.Neurons)
		} else if chosen.Heads > 0 {
			last.columns = expandMarks(chosen.heads[sub], sub.output().Shape()[1])
		}
	}
}

// expandMarks gives each of so many places the mark of the unit that it belongs to.
func expandMarks(units []bool, places int) []bool {
	marks := make([]bool, places)
	for place := range marks {
		marks[place] = units[place*len(units)/places]
	}
	return marks
}

// assemble pairs the parts of the two networks, and so their parameters.
func (j *job) assemble(chosen choice, matrices map[string]Matrix) (*Shrunk, error) {
	smaller, err := splitNetwork(j.target, chosen.network)
	if err != nil {
		return nil, err
	}
	result := &Shrunk{Network: chosen.network, Before: blockWeights(j.network), After: blockWeights(chosen.network)}
	tensors := map[*nn.Parameter]safetensors.Tensor{}
	for at, s := range j.stacks {
		var layers []int
		for i, sub := range slices.DeleteFunc(slices.Clone(s.sublayers), func(sub *sublayer) bool { return j.removed[sub] }) {
			gone := chosen.heads[sub]
			if sub.feedForward {
				layers = append(layers, sub.layer)
				if gone, err = emptyColumns(matrices[sub.output().Name()], chosen.Neurons); err != nil {
					return nil, err
				}
			}
			for k, p := range smaller[at].sublayers[i].parameters {
				old, changed := matrices[sub.parameters[k].Name()]
				if !changed {
					old.Weights = j.unchanged(sub.parameters[k].Name())
				}
				tensors[p] = withoutUnits(old.Weights, gone, p)
			}
		}
		result.Layers = append(result.Layers, layers)
	}
	for _, p := range chosen.network.Parameters().All() {
		tensor, inside := tensors[p]
		if !inside {
			tensor = j.unchanged(p.Name())
		}
		result.Tensors = append(result.Tensors, tensor)
	}
	return result, nil
}

// emptyColumns marks so many of a matrix's columns that have no weight left.
func emptyColumns(m Matrix, count int) ([]bool, error) {
	mask, err := m.Mask()
	if err != nil {
		return nil, err
	}
	kept := make([]float64, mask.Cols)
	for r := range mask.Rows {
		for c := range mask.Row(r).Kept {
			kept[c]++
		}
	}
	return cheapest(kept, count), nil
}

func (j *job) unchanged(name string) safetensors.Tensor {
	weights := j.dense
	info, _ := weights.Lookup(name)
	return safetensors.Tensor{Info: info, Write: func(w io.Writer) error {
		for row, err := range weights.Rows(name) {
			if err == nil {
				err = output.Bytes(row)(w)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}}
}

// withoutUnits returns a tensor under a parameter's name and in its shape. Along an axis that is shorter there, the places of
// the units that are gone are left out.
func withoutUnits(old safetensors.Tensor, gone []bool, p *nn.Parameter) safetensors.Tensor {
	info := safetensors.Info{Name: p.Name(), DType: old.DType, Shape: p.Shape()}
	skipped := func(was, is int) []bool {
		if was == is {
			return make([]bool, was)
		}
		return expandMarks(gone, was)
	}
	last := len(info.Shape) - 1
	rows, cols := []bool{false}, skipped(old.Shape[last], info.Shape[last])
	if p.IsMatrix() {
		rows = skipped(old.Shape[0], info.Shape[0])
	}
	return safetensors.Tensor{Info: info, Write: func(w io.Writer) error {
		var whole bytes.Buffer
		if err := old.Write(&whole); err != nil {
			return fmt.Errorf("%s: %w", old.Name, err)
		}
		data, size := whole.Bytes(), old.DType.Size()
		left := data[:0]
		for r, rowGone := range rows {
			for c := 0; !rowGone && c < len(cols); c++ {
				if !cols[c] {
					left = append(left, data[(r*len(cols)+c)*size:][:size]...)
				}
			}
		}
		return output.Bytes(left)(w)
	}}
}
