package prune

import (
	"math"

	"github.com/espalier/espalier/internal/element"
	"github.com/espalier/espalier/internal/random"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/nn"
)

// planLine is the line of the memory plan for the few figures that pruning exchanges with the host.
const planLine = "tables and figures"

// A ranking is the programs that prune by one criterion. However much goes, and whenever, they are the
// same: the counts are data on the device.
type ranking struct {
	*Pruner
	criterion Criterion
	scoring   kernels.Scoring
	scores    []kernels.Tensor // by matrix, for Supplied

	// survey measures what the host must know before it can share a prune out, if there is anything.
	survey *nn.Graph
	alive  kernels.Tensor // int64, by matrix: the blocks that remain
	sums   kernels.Tensor // float32, a row for each matrix: the sum of the magnitudes of its scores

	selection *nn.Graph
	counts    kernels.Tensor // int64, by group
	room      kernels.Tensor // int64, for each matrix of the shared ranking: the most that it may lose
	scales    kernels.Tensor // float32, in the order of the groups
}

func (p *Pruner) recordRanking(criterion Criterion) *ranking {
	r := &ranking{Pruner: p, criterion: criterion}
	r.scoring.Score = [...]kernels.Score{
		Magnitude: kernels.ScoreMagnitude, Random: kernels.ScoreRandom,
		Saliency: kernels.ScoreProduct, Supplied: kernels.ScoreSigned,
		Variational: kernels.ScoreMagnitude, L0: kernels.ScoreMagnitude,
	}[criterion]
	switch criterion {
	case Random:
		r.scoring.Seed = p.figures(kernels.Int32, 1)
	case Supplied:
		for _, m := range p.matrices {
			r.scores = append(r.scores, p.session.Reserve("supplied scores", kernels.Float32, m.rows, m.cols))
		}
	}
	if p.config.Pattern.pooled() || p.config.Scope == Normalized {
		r.recordSurvey()
	}
	r.recordSelection()
	return r
}

func (p *Pruner) figures(dtype kernels.DType, count int) kernels.Tensor {
	return p.session.Reserve(planLine, dtype, 1, count)
}

// units records what it takes to score the units of a matrix, and returns them. Single weights are
// scored where they lie.
func (r *ranking) units(g *nn.Graph, index int, mask kernels.Tensor) (kernels.Scoring, kernels.Scored) {
	m := r.matrices[index]
	state := r.session.State(m.Parameter)
	weights := m.scored(state, mask)
	switch r.criterion {
	case Random:
		weights = kernels.Scored{Mask: mask, Key: m.key()}
	case Saliency:
		weights.Other = state.Grad
	case Supplied:
		weights = kernels.Scored{Mask: mask, Values: r.scores[index]}
	case Variational, L0:
		weights = kernels.Scored{Mask: mask, Values: r.learnedScores(g, m)}
	}
	if !r.config.Pattern.pooled() {
		return r.scoring, weights
	}
	op := pool(g, r.scoring, weights, m.unit)
	op.Squares = r.config.Pattern.norm == L2
	return kernels.Scoring{Score: kernels.ScoreSigned}, recordPool(g, op)
}

// pool describes the sum of the scores in each block, with its results in the arena.
func pool(g *nn.Graph, scoring kernels.Scoring, scored kernels.Scored, block kernels.Block) *kernels.Pool {
	down, across := scored.Mask.Rows/block.Rows, scored.Mask.Cols/block.Cols
	return &kernels.Pool{
		Scoring: scoring, Scored: scored, Block: block,
		Sums:  g.Temporary("scores of blocks", kernels.Float32, down, across),
		Alive: g.Temporary("remaining blocks", kernels.Bit, down, across),
	}
}

func recordPool(g *nn.Graph, op *kernels.Pool) kernels.Scored {
	g.Record(op)
	return kernels.Scored{Mask: op.Alive, Values: op.Sums}
}

func (r *ranking) recordSurvey() {
	g := r.session.Graph(nn.GraphOptions{Name: "survey by " + r.criterion.String()})
	r.survey = g
	if r.config.Scope == Normalized {
		r.sums = r.session.Reserve(planLine, kernels.Float32, len(r.matrices), 1)
	}
	var masks []kernels.Tensor
	for i, m := range r.matrices {
		scoring, units := r.units(g, i, r.session.State(m.Parameter).Mask)
		masks = append(masks, units.Mask)
		if r.sums.IsZero() {
			continue
		}
		if scoring.Score == kernels.ScoreSigned {
			scoring.Score = kernels.ScoreMagnitude
		}
		// A pool adds up each block in order, so rows come first: they can be summed side by side.
		rows := recordPool(g, pool(g, scoring, units, kernels.Block{Rows: 1, Cols: units.Mask.Cols}))
		whole := pool(g, kernels.Scoring{}, rows, kernels.Block{Rows: rows.Mask.Rows, Cols: 1})
		whole.Sums = r.sums.RowRange(i, 1)
		g.Record(whole)
	}
	if r.config.Pattern.pooled() {
		r.alive = r.figures(kernels.Int64, len(masks))
		g.Record(&kernels.CountMask{Masks: masks, Kept: r.alive})
	}
}

func (r *ranking) recordSelection() {
	g := r.session.Graph(nn.GraphOptions{Name: "prune by " + r.criterion.String()})
	r.selection, r.counts = g, r.figures(kernels.Int64, len(r.groups))
	op := &kernels.Select{Counts: r.counts}
	var spreads []*kernels.Spread
	for group, members := range r.groups {
		for _, i := range members {
			m, part := r.matrices[i], kernels.SelectPart{Group: group}
			mask := g.EditMask(m.Parameter)
			op.Scoring, part.Scored = r.units(g, i, mask)
			switch pattern := r.config.Pattern; {
			case pattern.transposable:
				part.Protect = g.Temporary("leaders", kernels.Bit, m.rows, m.cols)
				g.Record(&kernels.Transposable{Scoring: op.Scoring, Scored: part.Scored, Out: part.Protect})
			case pattern.kind == nOfM:
				part.Protect = g.Temporary("leaders", kernels.Bit, m.rows, m.cols)
				g.Record(&kernels.Leaders{Scoring: op.Scoring, Scored: part.Scored, N: pattern.n, M: pattern.m, Out: part.Protect})
			case pattern.pooled():
				spreads = append(spreads, &kernels.Spread{Alive: part.Mask, Block: m.unit, Mask: mask})
			}
			op.Parts = append(op.Parts, part)
		}
	}
	if shared := len(r.groups[0]); r.config.Cap > 0 && shared > 1 {
		r.recordCap(op.Scoring, op.Parts[:shared])
	}
	if r.config.Scope == Normalized {
		r.scales = r.figures(kernels.Float32, len(op.Parts))
		op.Scales = r.scales
	}
	g.Record(op)
	for _, spread := range spreads {
		g.Record(spread)
	}
}

// recordCap prunes a copy of each part's mask as far as the cap allows, and protects what survives.
func (r *ranking) recordCap(scoring kernels.Scoring, parts []kernels.SelectPart) {
	r.room = r.figures(kernels.Int64, len(parts))
	trial := &kernels.Select{Scoring: scoring, Counts: r.room}
	for i := range parts {
		parts[i].Protect = copyMask(r.selection, parts[i].Mask)
		part := kernels.SelectPart{Scored: parts[i].Scored, Group: i}
		part.Mask = parts[i].Protect
		trial.Parts = append(trial.Parts, part)
	}
	r.selection.Record(trial)
}

func copyMask(g *nn.Graph, mask kernels.Tensor) kernels.Tensor {
	out := g.Temporary("copy of a mask", kernels.Bit, mask.Rows, mask.Cols)
	g.Record(&kernels.Copy{X: mask, Out: out})
	return out
}

// run prunes to a goal, given how many weights each matrix has kept. If the goal is refused, no mask
// changes.
func (r *ranking) run(goal goal, kept []int64) error {
	if err := r.prepareScores(); err != nil {
		return err
	}
	alive, err := r.runSurvey(kept)
	if err != nil {
		return err
	}
	q, err := r.quota(goal, alive)
	if err != nil {
		return err
	}
	if !r.room.IsZero() {
		room := make([]int64, r.room.Cols)
		for at, i := range r.groups[0] {
			room[at] = q.room[i]
		}
		if err := write(r.room, room...); err != nil {
			return err
		}
	}
	if err := write(r.counts, q.counts...); err != nil {
		return err
	}
	return r.selection.Run(nil)
}

func (r *ranking) prepareScores() error {
	switch r.criterion {
	case Random:
		return write(r.scoring.Seed, random.Key(r.config.Seed))
	case Supplied:
		return r.writeScores()
	}
	return nil
}

// runSurvey returns how many units of each matrix remain, and sets the scales.
func (r *ranking) runSurvey(kept []int64) (alive []int64, err error) {
	if r.survey == nil {
		return kept, nil
	}
	if err := r.survey.Run(nil); err != nil {
		return nil, err
	}
	alive = kept
	if !r.alive.IsZero() {
		if alive, err = read[int64](r.alive); err != nil {
			return nil, err
		}
	}
	if r.sums.IsZero() {
		return alive, nil
	}
	sums, err := read[float32](r.sums)
	if err != nil {
		return nil, err
	}
	scales := make([]float32, 0, len(r.matrices))
	for _, members := range r.groups {
		for _, i := range members {
			scale := 1.0
			if sum := float64(sums[i*r.sums.Stride]); sum > 0 && !math.IsInf(sum, 1) {
				scale = min(float64(alive[i])/sum, math.MaxFloat32)
			}
			scales = append(scales, float32(scale))
		}
	}
	return alive, write(r.scales, scales...)
}

func write[T element.Number](t kernels.Tensor, values ...T) error {
	return t.Buffer.Write(t.Offset, element.Bytes(values))
}

// read returns a small tensor, with the padding between its rows.
func read[T element.Number](t kernels.Tensor) ([]T, error) {
	values := make([]T, (t.Rows-1)*t.Stride+t.Cols)
	return values, t.Buffer.Read(t.Offset, element.Bytes(values))
}
