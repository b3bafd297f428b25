package prune

import (
	"fmt"

	"github.com/espalier/espalier/internal/fault"
)

// A goal is what one prune is to reach.
type goal struct {
	amount   Amount
	progress float64 // how far toward their own sparsities the overridden matrices go
}

// A quota is a goal in whole units: weights, blocks, rows or columns.
type quota struct {
	counts []int64 // by group: how many go
	room   []int64 // by matrix: the most that the cap lets go
}

// quota shares a goal out, given how many units of each matrix are alive.
func (p *Pruner) quota(goal goal, alive []int64) (quota, error) {
	q := quota{counts: make([]int64, len(p.groups)), room: make([]int64, len(p.matrices))}
	for i, m := range p.matrices {
		q.room[i] = max(0, alive[i]-p.config.fewest(m))
	}
	var erk []int
	for g, members := range p.groups {
		var err error
		switch m := p.matrices[members[0]]; {
		case m.override != nil:
			own := Target(m.override.Sparsity * goal.progress)
			q.counts[g] = min(own.of(m.units(), alive[members[0]]), q.room[members[0]])
		case p.config.Scope == ERK:
			erk = append(erk, g)
		default:
			q.counts[g], err = p.count(goal.amount, members, alive, q.room)
		}
		if err != nil {
			return quota{}, err
		}
	}
	if len(erk) > 0 {
		// Under ERK each matrix is a group, so the two have one index.
		return q, p.shareByERK(goal.amount, erk, alive, q)
	}
	return q, nil
}

// fewest is how many of a matrix's units the cap keeps.
func (c Config) fewest(m matrix) int64 {
	if c.Cap == 0 {
		return 0
	}
	const slack = 1e-6 // 0.29 · 100 falls just short of 29
	return m.units() - int64(float64(c.Cap*float64(m.units()))+slack)
}

// count returns how many units an amount takes from one ranking.
func (p *Pruner) count(amount Amount, members []int, alive, room []int64) (int64, error) {
	var size, left, allowed int64
	for _, i := range members {
		size, left, allowed = size+p.matrices[i].units(), left+alive[i], allowed+room[i]
	}
	count := amount.of(size, left)
	target, isTarget := amount.(Target)
	if fixed := p.config.Pattern.sparsity(); fixed > 0 {
		if isTarget && float64(target) == fixed {
			// Runs that had too few already must not spare those that have too many.
			return left, nil
		}
		if count > max(0, left-portion(1-fixed, size)) || float64(target) > fixed {
			return 0, fault.Input("the pattern %v ends at sparsity %v, and this prune would take %s past it",
				p.config.Pattern, fixed, p.describe(members))
		}
	}
	if isTarget && len(members) == 1 && float64(target) <= p.config.Cap {
		// The target was rounded to the nearest unit, and the cap down.
		count = min(count, allowed)
	}
	return count, p.checkRoom(count, left, allowed, members, p.config.Pattern.unitName())
}

func (p *Pruner) checkRoom(count, left, allowed int64, members []int, units string) error {
	switch {
	case count > left:
		return fault.Input("cannot prune %d %s from %s: only %d remain", count, units, p.describe(members), left)
	case count > allowed:
		return fault.Input("cannot prune %d %s from %s: the cap of %v lets only %d go",
			count, units, p.describe(members), p.config.Cap, allowed)
	}
	return nil
}

func (p *Pruner) describe(members []int) string {
	if len(members) == 1 {
		return p.matrices[members[0]].Name()
	}
	return fmt.Sprintf("the %d matrices", len(members))
}

// checkReach refuses, before any training, a final sparsity that this model cannot be given.
func (p *Pruner) checkReach(final float64) error {
	alive := make([]int64, len(p.matrices))
	var left int64
	for i, m := range p.matrices {
		alive[i] = m.units()
		left += alive[i]
	}
	q, err := p.quota(goal{Target(final), 1}, alive)
	if err != nil || p.config.Pattern.kind == nOfM {
		return err
	}
	size := left
	for _, count := range q.counts {
		left -= count
	}
	switch left {
	case 0:
		return fault.Input("the sparsity %v would empty the model, which has %d %s to prune",
			final, size, p.config.Pattern.unitName())
	case size:
		return fault.Input("the sparsity %v is too low to take any of the model's %d %s",
			final, size, p.config.Pattern.unitName())
	}
	return nil
}
