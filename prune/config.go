package prune

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/nn"
)

// Config says what to prune, how and when. The zero Config has no schedule, and so prunes nothing
// until [Pruner.Prune] is called.
type Config struct {
	Scope     Scope
	Criterion Criterion
	Pattern   Pattern
	Schedule  Schedule
	Regrowth  Regrowth
	// Start is the sparsity at step 0, from which a [Cubic] or [Linear] schedule rises. Without a schedule it stays.
	// With [Config.Storage], a run never holds more than that.
	Start float64

	// Include and Exclude choose matrices by name, with the wildcards *, ? and [a-z]. A matrix is pruned
	// if it matches one of Include, or there are none, and none of Exclude. Each must match something.
	Include, Exclude []string
	// Overrides take matrices out of the scope, and give each a sparsity of its own. The first that
	// matches counts.
	Overrides []Override
	// Cap is the most sparsity that any one matrix may be given; 0 for no limit.
	Cap float64
	// Penalty is for [Variational] and [L0], by default 0.2. The loss gains this much of the sum of the weights' penalties,
	// divided by the number of weights that are to remain.
	Penalty float64
	// Seed is for the criterion [Random] and for [SET].
	Seed uint64

	// Scores, which imply the criterion [Supplied], are read for every matrix at every prune. They take
	// 4 bytes a weight on the device.
	Scores Source[float32]
	// Masks, true for kept, are read at step 0, and what they do not keep is pruned. A matrix for which
	// Read returns nil is left as it is.
	Masks Source[bool]
}

// An Override sets the final sparsity of the matrices that match a name, which may have wildcards.
// They approach it along the schedule's curve.
type Override struct {
	Name     string
	Sparsity float64
}

// A Source supplies a value for each weight of a matrix. The zero Source is none.
type Source[T float32 | bool] struct {
	Name string                             // for settings and messages, such as a file's path
	Read func(p *nn.Parameter) ([]T, error) // row by row
}

// Resolve checks c, and fills in its defaults for a run of so many steps, or of unknown length if that
// is 0. Resolving the result again changes nothing.
func (c Config) Resolve(steps int) (Config, error) {
	if c.Scores.Read != nil && c.Criterion == Magnitude {
		c.Criterion = Supplied
	}
	if c.Start > 0 && c.Schedule == nil {
		c.Schedule = OneShot{Final: c.Start}
	}
	if c.Scope == 0 {
		c.Scope = c.defaultScope()
	}
	err := cmp.Or(checkChoice(c.Scope, "scope", scopeNames), checkChoice(c.Criterion, "criterion", criterionNames),
		checkChoice(c.Regrowth.Growth, "regrowth", growthNames), c.Pattern.check(), c.checkLimits(), c.checkMix())
	if err != nil {
		return Config{}, err
	}
	if c.Schedule != nil {
		run := run{steps: max(steps, 0), final: c.Pattern.sparsity(), needsGradient: c.Criterion == Saliency}
		if c.Schedule, err = c.Schedule.resolve(run); err != nil {
			return Config{}, err
		}
		if err := c.checkTimetable(c.Schedule.timetable(), steps); err != nil {
			return Config{}, err
		}
	}
	if c.Regrowth, err = c.Regrowth.resolve(c.timetable().end, steps); err != nil {
		return Config{}, err
	}
	if c.Penalty, err = c.resolvePenalty(); err != nil {
		return Config{}, err
	}
	return c, nil
}

// defaultScope is what the zero Scope stands for.
func (c Config) defaultScope() Scope {
	switch {
	case c.Pattern.lines():
		return Module
	case c.Regrowth.Growth != 0:
		// Regrowth never moves weights between matrices, so the first sharing out is for good.
		return ERK
	}
	return Global
}

func (c Config) timetable() timetable {
	if c.Schedule == nil {
		return timetable{}
	}
	t := c.Schedule.timetable()
	if fromZero, final := t.sparsity, t.final(); t.rises && c.Start > 0 {
		t.sparsity = func(step int) float64 { return final - (final-fromZero(step))*(1-c.Start/final) }
	}
	return t
}

func (c Config) checkLimits() error {
	names := slices.Concat(c.Include, c.Exclude)
	for _, override := range c.Overrides {
		names = append(names, override.Name)
		if err := checkSparsity(fmt.Sprintf("the sparsity of %q", override.Name), override.Sparsity); err != nil {
			return err
		}
		if c.Cap > 0 && override.Sparsity > c.Cap {
			return fault.Input("the sparsity of %q, %v, is above the cap of %v", override.Name, override.Sparsity, c.Cap)
		}
	}
	for _, name := range names {
		if _, err := match(name, ""); err != nil {
			return fault.Input("cannot read the name %q: %w; its wildcards are *, ? and [a-z]", name, err)
		}
	}
	return cmp.Or(checkShare("the cap", c.Cap), checkSparsity("the starting sparsity", c.Start))
}

// checkMix refuses choices that make no sense together.
func (c Config) checkMix() error {
	_, lottery := c.lottery()
	regrows := c.Regrowth.Growth != 0
	switch {
	case c.Criterion == Supplied && c.Scores.Read == nil:
		return fault.Input("the criterion is \"supplied\", but no scores are given")
	case c.Criterion != Supplied && c.Scores.Read != nil:
		return fault.Input("scores are given, but the criterion %q would not use them", c.Criterion)
	case c.Criterion == Random && c.Scope == Normalized:
		return fault.Input("random scores have the same scale in every matrix: use the scope global, not normalized")
	case c.Start > 0 && c.Pattern.kind != unstructured:
		return fault.Input("a starting sparsity takes single weights, which would break the pattern %v: start from masks or a pruned model", c.Pattern)
	case c.Start > 0 && c.Masks.Read != nil:
		return fault.Input("a starting sparsity and masks both say how the run starts: give one of them")
	case regrows && c.Pattern.kind != unstructured:
		return fault.Input("regrowth moves single weights, which would break the pattern %v", c.Pattern)
	case c.Pattern.lines() && c.Scope.ranksTogether():
		return fault.Input("the scope %v cannot rank whole %s, which differ in length from matrix to matrix: "+
			"use the scope module or erk", c.Scope, c.Pattern.unitName())
	case c.Pattern.kind == nOfM && (c.Scope == ERK || c.Cap > 0 || len(c.Overrides) > 0):
		return fault.Input("%v gives every matrix the sparsity %v, so the scope erk, a cap and overrides have "+
			"nothing to decide; to keep a matrix dense, exclude it", c.Pattern, c.Pattern.sparsity())
	case regrows && lottery:
		return fault.Input("regrowth would change the mask that lottery-ticket rounds have found: choose one of them")
	case regrows && c.Schedule == nil && c.Masks.Read == nil:
		return fault.Input("regrowth needs pruned weights to bring back: give a sparsity to reach, or masks")
	}
	return nil
}

func (c Config) checkTimetable(t timetable, steps int) error {
	fixed := c.Pattern.sparsity()
	switch {
	case steps > 0 && t.end > steps:
		return fault.Input("pruning would end at step %d, but the run has only %d: end it sooner, or train for longer",
			t.end, steps)
	case t.final() < c.Start:
		return fault.Input("the run would start at the sparsity %v, which is above its final %v", c.Start, t.final())
	case fixed > 0 && t.final() != fixed:
		return fault.Input("the pattern %v has the sparsity %v, not %v: leave the sparsity out, or choose another pattern",
			c.Pattern, fixed, t.final())
	case c.Cap > 0 && t.final() > c.Cap:
		return fault.Input("the sparsity %v cannot be reached with a cap of %v on each matrix", t.final(), c.Cap)
	}
	return nil
}

// Settings lists, by readable name, all that decides what a resolved Config does. If it prunes nothing,
// there are none.
func (c Config) Settings() map[string]string {
	if c.Schedule == nil && c.Masks.Read == nil {
		return map[string]string{}
	}
	settings := map[string]string{}
	add := func(name string, value any, applies bool) {
		if applies {
			settings[name] = fmt.Sprint(value)
		}
	}
	overrides := make([]string, len(c.Overrides))
	for i, override := range c.Overrides {
		overrides[i] = fmt.Sprintf("%s=%v", override.Name, override.Sparsity)
	}
	if t := c.timetable(); c.Schedule != nil {
		named := map[string]any{
			"scope": c.Scope, "criterion": c.Criterion, "pattern": c.Pattern, "sparsity": fmt.Sprintf("%.12g", t.final()),
		}
		maps.Copy(named, t.settings)
		for name, value := range named {
			add(name, value, true)
		}
	}
	add("include", strings.Join(c.Include, " "), len(c.Include) > 0)
	add("exclude", strings.Join(c.Exclude, " "), len(c.Exclude) > 0)
	add("override", strings.Join(overrides, " "), len(overrides) > 0)
	add("start-sparsity", c.Start, c.Start > 0)
	add("cap", c.Cap, c.Cap > 0)
	add("penalty", c.Penalty, c.Penalty > 0)
	add("prune-seed", c.Seed, c.Criterion == Random || c.Regrowth.Growth == SET)
	add("scores", cmp.Or(c.Scores.Name, "supplied"), c.Scores.Read != nil)
	add("masks", cmp.Or(c.Masks.Name, "supplied"), c.Masks.Read != nil)
	r := c.Regrowth
	add("regrow", r.Growth, r.Growth != 0)
	add("regrow-share", r.Share, r.Growth != 0)
	add("regrow-every", r.Every, r.Growth != 0)
	add("regrow-end", r.End, r.Growth != 0)
	return settings
}

// checkShare refuses a number that is not from 0 to 1.
func checkShare(name string, share float64) error {
	switch {
	case share >= 0 && share <= 1:
		return nil
	case share > 1 && share < 100:
		return fault.Input("%s is %v, but must be from 0 to 1: for %v%%, write %.6g", name, share, share, share/100)
	}
	return fault.Input("%s is %v, but must be from 0 to 1", name, share)
}

// checkSparsity is checkShare for what must leave some weights.
func checkSparsity(name string, sparsity float64) error {
	if sparsity == 1 {
		return fault.Input("%s is 1, which would leave no weights", name)
	}
	return checkShare(name, sparsity)
}
