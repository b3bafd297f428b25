package prune

import (
	"cmp"
	"slices"

	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/nn"
)

// A Pruner prunes the matrices of one session. It remembers nothing between calls: all that it goes by
// is the step and the session's state, so a run that is resumed prunes as if it had never stopped.
type Pruner struct {
	session   *nn.Session
	config    Config
	timetable timetable
	matrices  []matrix
	groups    [][]int
	leftOut   []LeftOut

	ranking     *ranking
	byMagnitude *ranking // for a step whose gradient is of no use to Saliency
	gradient    *gradientCheck
	swap        *swap
	snapshot    *snapshot
	endNoise    *nn.Graph
}

// New records the programs that config needs, and adds their memory to the session's plan. Call it
// before the session starts. A schedule that leaves its steps to the defaults must have been through
// [Config.Resolve].
func New(session *nn.Session, config Config) (*Pruner, error) {
	config, err := config.Resolve(0)
	if err != nil {
		return nil, err
	}
	config.Overrides = slices.Clone(config.Overrides)
	p := &Pruner{session: session, config: config, timetable: config.timetable()}
	// A graph without ops costs nothing, and tells whether the model is sound and recording still open.
	probe := session.Graph(nn.GraphOptions{Name: "pruning"})
	if err := probe.Err(); err != nil {
		return nil, err
	}
	if p.matrices, p.leftOut, err = config.choose(session.Parameters()); err != nil {
		return nil, err
	}
	if len(p.matrices) == 0 {
		if config.Schedule != nil || config.Masks.Read != nil {
			return nil, errNoMatrices()
		}
		return p, nil
	}
	p.groups = config.group(p.matrices)
	if config.Schedule != nil {
		if err := p.checkReach(p.timetable.final()); err != nil {
			return nil, err
		}
	}
	isDense := func(m matrix) bool { return session.State(m.Parameter).Storage() == kernels.Dense }
	if config.Schedule == nil && slices.ContainsFunc(p.matrices, isDense) && config.Regrowth.Growth == 0 {
		return p, nil
	}
	if err := p.record(); err != nil {
		return nil, err
	}
	if err := probe.Err(); err != nil {
		return nil, err
	}
	return p, nil
}

func errNoMatrices() error {
	return fault.Input("the model has no matrices, and nothing else can be pruned")
}

func (p *Pruner) record() (err error) {
	c := p.config
	if c.Criterion == Saliency || c.Regrowth.Growth == RigL {
		if p.gradient, err = p.recordGradientCheck(); err != nil {
			return err
		}
	}
	if c.Criterion.Noise() != 0 {
		if err := p.recordNoise(); err != nil {
			return err
		}
	}
	p.ranking = p.recordRanking(c.Criterion)
	if c.Criterion == Saliency && c.Schedule != nil {
		p.byMagnitude = p.recordRanking(Magnitude)
	}
	if c.Regrowth.Growth != 0 {
		p.swap = p.recordSwap()
	}
	if lottery, ok := c.lottery(); ok && !lottery.KeepWeights {
		p.snapshot = &snapshot{}
		p.snapshot.take, p.snapshot.restore = p.session.Snapshot("snapshot for rewinding")
	}
	return nil
}

// Prune prunes now, whatever the schedule says. It may be called at any point of a step, and the next
// update honours the new masks; but [Saliency] needs a gradient, so it belongs between the backward pass
// and the update. With [Config.Overrides] the amount must be a [Target], and the overridden matrices go
// straight to their own. An amount that is refused changes nothing.
func (p *Pruner) Prune(amount Amount) (*Event, error) {
	if amount == nil {
		return nil, fault.Input("no amount to prune is given")
	}
	if err := amount.check(); err != nil {
		return nil, err
	}
	if len(p.matrices) == 0 {
		return nil, errNoMatrices()
	}
	if p.ranking == nil {
		return nil, fault.Input("the session was planned without masks: give the config a schedule before asking it for the storage")
	}
	if _, isTarget := amount.(Target); !isTarget && len(p.config.Overrides) > 0 {
		return nil, fault.Input("overrides are sparsities to reach, so they go with a Target, and not a count or a share")
	}
	return p.measure(0, func(kept []int64) error {
		if p.config.Criterion == Saliency {
			problem, err := p.gradient.problem(false)
			if err != nil {
				return err
			}
			if problem != "" {
				return fault.Input("cannot prune by saliency, because %s: prune after a backward pass and before its update", problem)
			}
		}
		return p.ranking.run(goal{amount, 1}, kept)
	})
}

// MakePermanent leaves the zeros in the weights and lifts the masks, like PyTorch's prune.remove. From
// then on they are weights like any other, and training would move them.
func (p *Pruner) MakePermanent() error {
	for _, m := range p.matrices {
		if err := p.session.SetMask(m.Parameter, nil); err != nil {
			return err
		}
	}
	return nil
}

// BeforeUpdate does what is due once a step's gradient is complete: a prune by [Saliency], or regrowth.
// It returns nil if nothing was due.
//
// A gradient that is not finite decides no mask. The prune then goes by magnitude, so that the schedule
// is kept, and RigL waits for its next turn. The event's Note says so.
func (p *Pruner) BeforeUpdate(step int) (*Event, error) {
	if share := p.regrowthAt(step); share > 0 {
		return p.regrow(step, share)
	}
	if !p.ActsBeforeUpdate(step) {
		return nil, nil
	}
	problem, err := p.gradient.problem(false)
	if err != nil {
		return nil, err
	}
	ranking, note := p.ranking, ""
	if problem != "" {
		ranking, note = p.byMagnitude, "pruned by magnitude, because "+problem
	}
	event, err := p.measure(step, func(kept []int64) error { return ranking.run(p.goalAt(step), kept) })
	if err != nil {
		return nil, err
	}
	event.Note = note
	return event, nil
}

// ActsBeforeUpdate reports whether [Pruner.BeforeUpdate] has anything to do at a step. If not, a loop may
// make the whole step with [nn.Graph.Step].
func (p *Pruner) ActsBeforeUpdate(step int) bool {
	return p.regrowthAt(step) > 0 || p.config.Criterion == Saliency && p.timetable.due(step)
}

// AfterUpdate does what is due once a step's update is made, or skipped: a prune, a snapshot or a
// rewind. Call it with 0 before the first step of a fresh run. It returns nil if no prune or rewind
// was due.
func (p *Pruner) AfterUpdate(step int) (*Event, error) {
	lottery, isLottery := p.config.lottery()
	if p.snapshot != nil && step == lottery.RewindTo {
		if err := p.snapshot.take.Run(nil); err != nil {
			return nil, err
		}
	}
	due := p.timetable.due(step)
	masks, prunes, rewinds := step == 0 && p.config.Masks.Read != nil, due && p.config.Criterion != Saliency, due && isLottery
	starts := step == 0 && p.config.Start > 0
	if !masks && !starts && !prunes && !rewinds {
		return nil, nil
	}
	var note string
	event, err := p.measure(step, func(kept []int64) (err error) {
		if masks {
			if note, err = p.applyMasks(); err == nil {
				kept, err = p.kept()
			}
		}
		if starts && !prunes && err == nil {
			err = cmp.Or(p.byMagnitude, p.ranking).run(goal{Target(p.config.Start), p.config.Start / p.timetable.final()}, kept)
		}
		if prunes && err == nil {
			err = p.ranking.run(p.goalAt(step), kept)
		}
		if p.endNoise != nil && step == p.timetable.end && err == nil {
			err = p.endNoise.Run(nil)
		}
		if rewinds && err == nil {
			err = p.rewind()
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	event.Rewound, event.Note = rewinds, note
	return event, nil
}

func (p *Pruner) goalAt(step int) goal {
	sparsity := p.timetable.sparsity(step)
	return goal{Target(sparsity), sparsity / p.timetable.final()}
}

// ActsBy reports whether the pruner has anything to do at or before a step.
func (p *Pruner) ActsBy(step int) bool {
	if lottery, _ := p.config.lottery(); p.config.Masks.Read != nil || p.config.Start > 0 || p.endNoise != nil ||
		p.snapshot != nil && lottery.RewindTo <= step {
		return true
	}
	for earlier := range step + 1 {
		if p.timetable.due(earlier) || p.regrowthAt(earlier) > 0 {
			return true
		}
	}
	return false
}

// End returns the step by which the final sparsity has been reached: 0 if there is no schedule.
func (p *Pruner) End() int { return p.timetable.end }
