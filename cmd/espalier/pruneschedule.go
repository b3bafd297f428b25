package main

import (
	"maps"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/espalier/espalier/cmd/espalier/internal/option"
	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/prune"
)

// scheduleFlags say when a training run prunes.
type scheduleFlags struct {
	name              string
	begin, end, every int
	share             float64
	points            []string
	lottery           prune.Lottery
	rewind            string
}

// flagsOfSchedule lists the flags that each schedule uses.
var flagsOfSchedule = map[string][]string{
	"cubic":     {"prune-begin", "prune-end", "prune-every"},
	"linear":    {"prune-begin", "prune-end", "prune-every"},
	"one-shot":  {"prune-end"},
	"geometric": {"prune-share", "prune-begin", "prune-end", "prune-every"},
	"custom":    {"prune-points", "prune-every"},
	"lottery":   {"rounds", "round-length", "rewind", "rewind-to"},
}

func scheduleFlagNames() []string {
	names := slices.Concat(slices.Collect(maps.Values(flagsOfSchedule))...)
	slices.Sort(names)
	return append(slices.Compact(names), "schedule")
}

func (s *scheduleFlags) register(flags *pflag.FlagSet) {
	s.name, s.rewind = "cubic", "weights"
	flags.Var(option.Choice(&s.name, "cubic", "linear", "one-shot", "geometric", "custom", "lottery"), "schedule",
		"how the sparsity rises")
	flags.Var(option.Count(&s.begin, 0), "prune-begin", "the step after which pruning begins (default: 1/5 of the run; with --prune-end, 0)")
	flags.Var(option.Count(&s.end, 0), "prune-end", "the step of the last prune (default: 9/10 of the run; one-shot: 0)")
	flags.Var(option.Count(&s.every, 1), "prune-every", "steps between prunes (default 50, or fewer on a short run)")
	flags.Var(option.Share(&s.share), "prune-share", "geometric: each prune takes this share of what remains, up to any --sparsity")
	flags.StringSliceVar(&s.points, "prune-points", nil, "custom: follow straight lines through `STEP:SHARE,...`")
	flags.Var(option.Count(&s.lottery.Rounds, 1), "rounds", "lottery: how many times to prune, rewind and retrain (default 5)")
	flags.Var(option.Count(&s.lottery.Length, 1), "round-length", "lottery: the step at which each round ends (default: as fits)")
	flags.Var(option.Choice(&s.rewind, "weights", "rate"), "rewind", "lottery: rewind the weights too, or only the learning rate")
	flags.Var(option.Count(&s.lottery.RewindTo, 0), "rewind-to", "lottery: the step to rewind to")
}

// hasGoal reports whether the flags prune even without a sparsity.
func (*scheduleFlags) hasGoal(flags *pflag.FlagSet) bool {
	return flags.Changed("prune-share") || flags.Changed("prune-points")
}

// implied returns the schedule that was named, or else the one that the other flags call for.
func (s *scheduleFlags) implied(flags *pflag.FlagSet, regrows bool) string {
	switch {
	case flags.Changed("schedule"):
		return s.name
	case flags.Changed("prune-share"):
		return "geometric"
	case flags.Changed("prune-points"):
		return "custom"
	case slices.ContainsFunc(flagsOfSchedule["lottery"], flags.Changed):
		return "lottery"
	case regrows && !slices.ContainsFunc(flagsOfSchedule[s.name], flags.Changed):
		return "one-shot" // RigL and SET train sparse from the start.
	}
	return s.name
}

func (s *scheduleFlags) resolve(flags *pflag.FlagSet, final float64, regrows bool) (prune.Schedule, error) {
	name := s.implied(flags, regrows)
	foreign := slices.DeleteFunc(scheduleFlagNames(), func(flag string) bool {
		return flag == "schedule" || slices.Contains(flagsOfSchedule[name], flag)
	})
	why := "on the " + name + " schedule, which takes --" + strings.Join(flagsOfSchedule[name], ", --")
	if err := refuseUnused(flags, why, foreign...); err != nil {
		return nil, err
	}
	switch name {
	case "one-shot":
		return prune.OneShot{Final: final, Step: s.end}, nil
	case "custom":
		return s.custom(flags, final)
	case "lottery":
		lottery := s.lottery
		lottery.Final, lottery.KeepWeights = final, s.rewind == "rate"
		return lottery, nil
	}
	if flags.Changed("prune-end") && s.end == 0 {
		return nil, fault.Input("the %s schedule cannot end at step 0: to prune before training, use --schedule one-shot", name)
	}
	if name == "geometric" {
		if s.share == 0 {
			return nil, fault.Input("the geometric schedule needs a --prune-share above 0")
		}
		return prune.Geometric{Share: s.share, Final: final, Begin: s.begin, End: s.end, Every: s.every}, nil
	}
	ramp := prune.Cubic{Final: final, Begin: s.begin, End: s.end, Every: s.every}
	if flags.Changed("prune-begin") && s.begin == 0 {
		ramp.Begin = prune.FromStart
	}
	if name == "linear" {
		return prune.Linear(ramp), nil
	}
	return ramp, nil
}

// custom joins the points with straight lines, from sparsity 0 at step 0.
func (s *scheduleFlags) custom(flags *pflag.FlagSet, final float64) (prune.Schedule, error) {
	if len(s.points) == 0 {
		return nil, fault.Input("the custom schedule needs --prune-points")
	}
	steps, sparsities := []int{0}, []float64{0}
	begin := 0
	for i, point := range s.points {
		var step int
		var sparsity float64
		first, second, _ := strings.Cut(strings.TrimSpace(point), ":")
		if option.Count(&step, 0).Set(first) != nil || option.Share(&sparsity).Set(second) != nil {
			return nil, fault.Input("--prune-points: %q must be a step and a share below 1, such as 500:0.8", point)
		}
		if i > 0 && step <= steps[i] || sparsity < sparsities[i] {
			return nil, fault.Input("--prune-points: %q must come at a later step than the point before, with no less sparsity", point)
		}
		if sparsity == 0 {
			begin = step
		}
		steps, sparsities = append(steps, step), append(sparsities, sparsity)
	}
	last := len(steps) - 1
	if steps[last] == 0 {
		return nil, fault.Input("--prune-points needs a point after step 0")
	}
	if flags.Changed("sparsity") && final != sparsities[last] {
		return nil, fault.Input("--prune-points ends at %v, but --sparsity is %v", sparsities[last], final)
	}
	return prune.Custom{Begin: begin, End: steps[last], Every: s.every, Sparsity: func(step int) float64 {
		at, exact := slices.BinarySearch(steps, step)
		if exact {
			return sparsities[at]
		}
		along := float64(step-steps[at-1]) / float64(steps[at]-steps[at-1])
		return sparsities[at-1] + along*(sparsities[at]-sparsities[at-1])
	}}, nil
}
