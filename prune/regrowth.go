package prune

import (
	"cmp"
	"math"
	"slices"

	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/internal/random"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/nn"
)

// Regrowth rewires a model once its schedule has ended. At each multiple of Every steps after that,
// every matrix drops its smallest weights and brings back as many others, which start from zero. To
// train sparse from the start, pair it with [OneShot] at step 0.
type Regrowth struct {
	Growth Growth
	// Share is how much of what remains is swapped at first; by default 0.3. It falls along a cosine to
	// nothing at End.
	Share float64
	Every int // by default 100, or fewer if that would make under ten swaps
	End   int // by default 3/4 of the way from the schedule's end to the run's
}

func (r Regrowth) resolve(begin, steps int) (Regrowth, error) {
	if r.Growth == 0 {
		if r != (Regrowth{}) {
			return r, fault.Input("regrowth has settings but no method: choose rigl or set")
		}
		return r, nil
	}
	if err := cmp.Or(checkShare("the share to regrow", r.Share), checkSteps(r.Every, r.End)); err != nil {
		return r, err
	}
	if r.End == 0 && steps <= 0 {
		return r, errUnknownLength("the End of regrowth")
	}
	r.Share, r.End = cmp.Or(r.Share, 0.3), cmp.Or(r.End, begin+(steps-begin)*3/4)
	r.Every = cmp.Or(r.Every, min(100, max(1, (r.End-begin)/10)))
	if steps > 0 && r.End > steps {
		return r, fault.Input("regrowth would end at step %d, but the run has only %d", r.End, steps)
	}
	if begin+r.Every >= r.End {
		return r, fault.Input("regrowth would never happen: pruning ends at step %d, so the first swap would come at "+
			"step %d, and regrowth ends at step %d", begin, begin+r.Every, r.End)
	}
	return r, nil
}

// regrowthAt returns the share that is swapped at a step, which is mostly 0.
func (p *Pruner) regrowthAt(step int) float64 {
	r, since := p.config.Regrowth, step-p.timetable.end
	if r.Growth == 0 || since <= 0 || step >= r.End || since%r.Every != 0 {
		return 0
	}
	return r.Share / 2 * (1 + math.Cos(math.Pi*float64(since)/float64(r.End-p.timetable.end)))
}

// A swap drops and grows at once, since in between the session would lose the gradients of the pruned weights.
type swap struct {
	run          func() error
	counts, seed kernels.Tensor // a row of counts for each matrix
}

func (p *Pruner) recordSwap() *swap {
	s := &swap{counts: p.session.Reserve(planLine, kernels.Int64, len(p.matrices), 1)}
	var growth kernels.Scoring
	record := func(g *nn.Graph, i int, mask, gradient kernels.Tensor) {
		m, counts := p.matrices[i], s.counts.RowRange(i, 1)
		// The old mask keeps what has just been dropped from coming straight back.
		grow := kernels.SelectPart{Scored: kernels.Scored{Mask: mask, Values: gradient, Key: m.key()}, Protect: copyMask(g, mask)}
		g.Record(&kernels.Select{Counts: counts, Parts: []kernels.SelectPart{{Scored: m.scored(p.session.State(m.Parameter), mask)}}})
		g.Record(&kernels.Select{Counts: counts, Parts: []kernels.SelectPart{grow}, Scoring: growth, Grow: true})
	}
	if p.config.Regrowth.Growth == RigL {
		var parameters []*nn.Parameter
		for _, m := range p.matrices {
			parameters = append(parameters, m.Parameter)
		}
		s.run = p.session.Rewiring("regrowth", parameters, record).Run
		return s
	}
	s.seed = p.figures(kernels.Int32, 1)
	growth = kernels.Scoring{Score: kernels.ScoreRandom, Seed: s.seed}
	g := p.session.Graph(nn.GraphOptions{Name: "regrowth"})
	for i, m := range p.matrices {
		record(g, i, g.EditMask(m.Parameter), kernels.Tensor{})
	}
	s.run = func() error { return g.Run(nil) }
	return s
}

func (p *Pruner) regrow(step int, share float64) (*Event, error) {
	kept, err := p.kept()
	if err != nil {
		return nil, err
	}
	event := p.event(step, kept, kept)
	stride := p.swap.counts.Stride
	counts := make([]int64, len(kept)*stride)
	for i, m := range p.matrices {
		counts[i*stride] = min(portion(share, kept[i]), m.Size()-kept[i])
		event.Regrown += counts[i*stride]
	}
	event.Count = event.Regrown
	if event.Count == 0 {
		event.Note = "there was nothing to swap"
		return event, nil
	}
	if p.config.Regrowth.Growth == RigL {
		problem, err := p.gradient.problem(p.Regrows())
		if err != nil {
			return nil, err
		}
		if problem != "" {
			event.Count, event.Regrown, event.Note = 0, 0, "nothing was regrown, because "+problem
			return event, nil
		}
	} else if err := write(p.swap.seed, random.Key(p.config.Seed, uint64(step))); err != nil {
		return nil, err
	}
	if err := write(p.swap.counts, counts...); err != nil {
		return nil, err
	}
	if err := p.swap.run(); err != nil {
		return nil, err
	}
	if kept, err = p.kept(); err != nil {
		return nil, err
	}
	event.Sparsity = p.sparsity(kept)
	return event, nil
}

// Regrows reports whether any step needs a graph to compute the gradients of pruned weights, as [RigL] does in masked
// storage. If so, record a second training graph with [nn.GraphOptions.WholeGradients].
func (p *Pruner) Regrows() bool {
	return p.config.Regrowth.Growth == RigL && slices.ContainsFunc(p.matrices, func(m matrix) bool {
		return p.session.State(m.Parameter).Storage() == kernels.Masked
	})
}

// NeedsWholeGradients reports whether a step's batches must run on the graph with whole gradients.
func (p *Pruner) NeedsWholeGradients(step int) bool { return p.Regrows() && p.regrowthAt(step) > 0 }
