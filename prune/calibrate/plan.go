package calibrate

import (
	"errors"

	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/nn"
	"github.com/espalier/espalier/prune"
	"github.com/espalier/espalier/prune/calibrate/internal/solve"
)

// plan returns the memory of the job's largest session. Only one is open at a time, and the layers of a stack are alike.
func (j *job) plan() (largest nn.Plan, err error) {
	note := func(plan nn.Plan, planErr error) {
		err = errors.Join(err, planErr)
		if plan.Total > largest.Total {
			largest = plan
		}
	}
	var in state
	for _, s := range j.stacks {
		in = state{j.text.newStream(s.embed.input, s.width), in.x}
		passes := []*pass{j.forward(&s.embed, state{}, in.x)}
		if s.head != nil {
			p, _ := j.lossGradient(in.x)
			passes = append(passes, p)
		}
		for _, sub := range s.sublayers {
			if sub.layer == 0 {
				problems := j.largestProblems(sub)
				passes = append(passes, j.passesOf(sub, in, problems)...)
				for _, problem := range problems {
					note(solve.Plan(j.fp32Target, problem))
				}
			}
		}
		for _, p := range passes {
			note(p.session.Plan())
		}
	}
	return largest, err
}

// largestProblems returns those of a sublayer whose matrices all change.
func (j *job) largestProblems(sub *sublayer) []*solve.Problem {
	every := *j
	every.goals = map[*nn.Parameter]*matrixGoal{}
	for _, p := range sub.matrices() {
		every.goals[p] = &matrixGoal{pruned: 1}
		if j.pattern.Misfit(p.Shape()[0], p.Shape()[1]) == "" {
			every.goals[p].pattern = j.pattern
		}
	}
	problems := every.problems(sub)
	for i, problem := range problems {
		for _, p := range sub.products[i].matrices {
			if every.goals[p].pattern != problem.Pattern {
				problem.Pattern = prune.Pattern{}
			}
		}
		if j.options.Method == Auto && i < len(problems)-1 {
			problem.Cross = []float32{}
		}
	}
	return problems
}

func (j *job) passesOf(sub *sublayer, in state, problems []*solve.Problem) []*pass {
	if j.options.Method != Auto {
		return []*pass{j.gatherInputs(sub, in, problems, in.x)}
	}
	last, other := len(problems)-1, in.clone()
	return []*pass{
		j.backward(&sub.part, sub, in, other), j.gatherInner(sub, in, other, problems[:last]),
		j.gatherOutput(sub, in, other.x, problems[last]), j.newRefinement(sub, in, other.x).pass,
	}
}

// checkMemory refuses a job that would run out of memory, before any of its work.
func (j *job) checkMemory() error {
	plan, err := j.plan()
	if err != nil {
		return err
	}
	limit, err := nn.MemoryLimit(j.target.(kernels.Device), j.memoryLimit)
	if err != nil {
		return err
	}
	if plan.Total > limit {
		return &kernels.OutOfMemoryError{
			Need: plan.Total, Limit: limit, Parts: plan.Parts, Largest: plan.Largest,
			Advice: []string{"more memory, a shorter context, or the method wanda, which needs the least"},
		}
	}
	return nil
}
