package decode

import (
	"cmp"
	"math"
	"slices"

	"github.com/espalier/espalier/nn"
)

// A beam is the search for one translation. It only keeps books: the scores come from outside.
type beam struct {
	width, longest int
	wanted         int // how many translations are kept
	end            int32
	penalty        float64
	alive          []hypothesis // likeliest first, all of one length; none once the search is over
	finished       int
	best           []Translation // of those that have finished, the best first
}

// A hypothesis is the start of a translation.
//
// Each place in the beam has its own rows in the cache. A hypothesis stays in its parent's place if it can.
// Otherwise it takes that of one that died, and lacks only the rows in which the two differ.
type hypothesis struct {
	tokens             []int32
	score              float64
	parent             int // its index in the beam of the step before
	place, parentPlace int
	cached             int // how many of the first rows of its place are right already
}

// A candidate is a hypothesis with one more token.
type candidate struct {
	parent int
	token  int32
	score  float64
}

func newBeam(width, wanted, longest int, end int32, penalty float64) beam {
	return beam{width: width, wanted: wanted, longest: longest, end: end, penalty: penalty, alive: []hypothesis{{}}}
}

// advance takes the likeliest next tokens of each living hypothesis.
func (b *beam) advance(choices [][]nn.Choice) {
	length := len(b.alive[0].tokens) + 1
	var candidates []candidate
	for parent, list := range choices {
		for _, choice := range list {
			// Ending at once is unlikely, but can still be likelier than any one long translation.
			if choice.Class != b.end || length > 1 || b.width == 1 {
				candidates = append(candidates, candidate{parent, choice.Class, b.alive[parent].score + float64(choice.LogProbability)})
			}
		}
	}
	slices.SortStableFunc(candidates, func(x, y candidate) int { return cmp.Compare(y.score, x.score) })

	going := candidates[:0]
	for rank, c := range candidates {
		ends := c.token == b.end || length == b.longest
		if ends && rank < b.width {
			b.finish(c, length)
		} else if !ends && len(going) < b.width {
			going = append(going, c)
		}
	}
	if len(going) == 0 || b.isSettled(going[0].score, length) {
		b.alive = nil
		return
	}
	b.alive = b.successors(going)
}

// isSettled reports whether the search can end, given the likeliest hypothesis that goes on. A beam's worth of finished
// ones is not enough: where the model is sure of itself, those are all the unlikely early ends.
func (b *beam) isSettled(score float64, length int) bool {
	if len(b.best) < b.wanted {
		return false
	}
	worst := b.best[b.wanted-1].Score
	if b.finished >= b.width {
		return b.penalised(score, length) <= worst
	}
	// Scores only fall, and no length divides them by more than the longest does.
	return b.penalised(score, b.longest) < worst
}

func (b *beam) penalised(score float64, length int) float64 {
	return score / math.Pow(float64(5+length)/6, b.penalty)
}

func (b *beam) finish(c candidate, length int) {
	t := Translation{Tokens: b.alive[c.parent].tokens, LogProbability: c.score, Score: b.penalised(c.score, length), Cut: c.token != b.end}
	if t.Cut {
		t.Tokens = append(slices.Clip(t.Tokens), c.token)
	}
	b.best = bestOf(append(b.best, t), b.wanted)
	b.finished++
}

// bestOf keeps so many translations, the earlier one first among equals.
func bestOf(all []Translation, count int) []Translation {
	slices.SortStableFunc(all, func(x, y Translation) int { return cmp.Compare(y.Score, x.Score) })
	return all[:min(count, len(all))]
}

// successors makes hypotheses of the candidates, and gives each a place.
func (b *beam) successors(going []candidate) []hypothesis {
	next, taken := make([]hypothesis, len(going)), make([]bool, b.width)
	var displaced []int
	for i, c := range going {
		parent := b.alive[c.parent]
		next[i] = hypothesis{
			tokens: append(slices.Clip(parent.tokens), c.token), score: c.score, parent: c.parent,
			place: parent.place, parentPlace: parent.place, cached: len(parent.tokens) + 1,
		}
		if taken[parent.place] {
			displaced = append(displaced, i)
		}
		taken[parent.place] = true
	}
	for _, i := range displaced {
		h := &next[i]
		h.place, h.cached = slices.Index(taken, false), 0
		taken[h.place] = true
		if dead := slices.IndexFunc(b.alive, func(old hypothesis) bool { return old.place == h.place }); dead >= 0 {
			// Row 0 is that of the begin token, and row n follows from the first n tokens.
			h.cached = 1 + commonPrefix(b.alive[dead].tokens, h.tokens)
		}
	}
	return next
}

// commonPrefix counts the first tokens that are equal. long is at least as long as short.
func commonPrefix(short, long []int32) (count int) {
	for count < len(short) && short[count] == long[count] {
		count++
	}
	return count
}
