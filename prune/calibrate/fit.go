package calibrate

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/nn"
	"github.com/espalier/espalier/prune/calibrate/internal/solve"
)

// fitAll takes the text through the model twice over, once as it was and once as it becomes, and fits each sublayer on
// the way. It returns the matrices that have changed.
func (j *job) fitAll(ctx context.Context) (results map[string]Matrix, err error) {
	for _, p := range j.network.Parameters().All() {
		if j.goals[p] == nil {
			p.Freeze()
		}
	}
	results = map[string]Matrix{}
	var pruned, dense state
	for _, s := range j.stacks {
		pruned.memory, dense.memory = pruned.x, dense.x
		if pruned.x, err = j.embed(ctx, s, j.dense); err != nil {
			return nil, err
		}
		dense.x = pruned.x.clone()
		for _, sub := range s.sublayers {
			if err := j.fitSublayer(ctx, sub, pruned, dense); err != nil {
				return nil, fmt.Errorf("%s: %w", sub.name, err)
			}
			for _, p := range j.changing(sub) {
				results[p.Name()] = j.store.result(sub, j.dense, p.Name())
			}
			j.progress("fitting", sub.index+1, sub)
		}
		if err := errors.Join(j.advance(ctx, s.norm, j.dense, pruned), j.advance(ctx, s.norm, j.dense, dense)); err != nil {
			return nil, err
		}
	}
	return results, nil
}

func (j *job) changing(sub *sublayer) []*nn.Parameter {
	return slices.DeleteFunc(sub.matrices(), func(p *nn.Parameter) bool { return j.goals[p] == nil })
}

// fitSublayer fits a sublayer, or finds it in the store, and takes both states past it.
//
// The published methods know no dense model: all the matrices of a layer see what the layers before have become, and
// each other as they were. So for them the dense state starts afresh with each layer.
func (j *job) fitSublayer(ctx context.Context, sub *sublayer, pruned, dense state) (err error) {
	weights, stored := overlay{j.dense, map[string]*matrix{}}, j.store.has(sub)
	for _, p := range j.changing(sub) {
		if stored {
			weights.matrices[p.Name()], err = j.store.load(sub, p.Name())
		} else {
			weights.matrices[p.Name()], err = readMatrix(j.dense, p.Name())
		}
		if err != nil {
			return err
		}
	}
	switch {
	case stored || len(weights.matrices) == 0:
		err = j.advance(ctx, &sub.part, j.dense, dense)
	case j.options.Method == Auto:
		err = j.fitToDense(ctx, sub, weights, pruned, dense)
	default:
		err = j.fitAsPublished(ctx, sub, weights, dense)
	}
	if err == nil && !stored {
		err = j.store.save(ctx, sub, weights.matrices)
	}
	if err != nil || j.removed[sub] {
		return err
	}
	if err := j.advance(ctx, &sub.part, weights, pruned); err != nil {
		return err
	}
	if j.options.Method != Auto && sub.feedForward {
		copy(dense.x.all(), pruned.x.all())
	}
	return nil
}

func (j *job) fitAsPublished(ctx context.Context, sub *sublayer, weights overlay, dense state) error {
	problems, next := j.problems(sub), dense.x
	if sub.feedForward {
		next = nil
	}
	if err := j.gatherInputs(sub, dense, problems, next).run(ctx, j.dense); err != nil {
		return err
	}
	return j.solve(sub, problems, weights)
}

// fitToDense takes the products in order, and fits each so that, from the input that the pruned model gives it, it
// gives the dense model's output. It then refines them together.
func (j *job) fitToDense(ctx context.Context, sub *sublayer, weights overlay, pruned, dense state) error {
	problems, last := j.problems(sub), len(sub.products)-1
	if err := j.gatherInner(sub, pruned, dense, problems[:last]).run(ctx, j.dense); err != nil {
		return err
	}
	if err := j.solve(sub, problems[:last], weights); err != nil {
		return err
	}
	p, target := j.denseTarget(sub, dense)
	if err := p.run(ctx, j.dense); err != nil {
		return err
	}
	if problems[last] != nil {
		if err := j.gatherOutput(sub, pruned, target, problems[last]).run(ctx, weights); err != nil {
			return err
		}
		if err := j.solve(sub, problems, weights); err != nil {
			return err
		}
	}
	if !slices.ContainsFunc(sub.matrices(), func(p *nn.Parameter) bool { return !p.Frozen() }) {
		return nil
	}
	return j.newRefinement(sub, pruned, target).run(ctx, weights, j.sensitivities[sub][last].importance(0))
}

// denseTarget returns the pass that takes the dense state past a sublayer, and the stream that then holds its residual sum.
func (r *runner) denseTarget(sub *sublayer, dense state) (_ *pass, target *stream) {
	p := r.newPass(&sub.part, nil)
	y, trace := p.applyTo(&sub.part, dense)
	p.write(dense.x, y)
	if !sub.postNorm {
		return p, dense.x
	}
	target = dense.x.like()
	p.write(target, residualSum(trace))
	return p, target
}

// problems returns one for each product of a sublayer, or nil where no matrix changes. They have their shapes only.
func (j *job) problems(sub *sublayer) []*solve.Problem {
	methods := [...]solve.Method{Auto: solve.RisingADMM, Wanda: solve.Wanda, SparseGPT: solve.SparseGPT, ADMM: solve.ADMM}
	problems := make([]*solve.Problem, len(sub.products))
	for i, product := range sub.products {
		for _, p := range product.matrices {
			goal := j.goals[p]
			if goal == nil {
				continue
			}
			if problems[i] == nil {
				problems[i] = &solve.Problem{Method: methods[j.options.Method], Pattern: goal.pattern, Cols: product.cols(), Tokens: j.text.rows(product.input)}
			}
			problems[i].Matrices = append(problems[i].Matrices, &solve.Matrix{Rows: p.Shape()[0], Pruned: goal.pruned})
		}
	}
	return problems
}

// solve changes the matrices of the problems, which have their moments, and then drops the problems.
func (j *job) solve(sub *sublayer, problems []*solve.Problem, weights overlay) error {
	for i, problem := range problems {
		if problem == nil {
			continue
		}
		var matrices []*matrix
		for at, p := range sub.products[i].matrices {
			if j.goals[p] == nil {
				continue
			}
			m, part := weights.matrices[p.Name()], problem.Matrices[len(matrices)]
			m.clearColumns(j.goals[p].columns)
			matrices, part.Weights, part.Mask = append(matrices, m), m.values, m.mask
			if j.options.Method == Auto {
				part.Importance = j.sensitivities[sub][i].importance(at)
			}
		}
		if err := solve.Solve(j.fp32Target.(kernels.Device), problem, j.memoryLimit); err != nil {
			return fmt.Errorf("%s: %w", matrices[0].Name, err)
		}
		for _, m := range matrices {
			m.round()
		}
		problems[i] = nil
	}
	return nil
}
