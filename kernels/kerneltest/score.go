package kerneltest

import (
	"math"

	"github.com/espalier/espalier/kernels"
)

// A scoreCase is a kind of score, and the values that it is computed from.
type scoreCase struct {
	name   string
	score  kernels.Score
	values func(*builder) source
}

func normalValues(b *builder) source { return b.spread(0, 0.02) }

func tiedValues(b *builder) source { return b.oneOf(1, -1, 2, -2, 0.5, 3) }

// oddValues are those that an ordering by bits, or a flush to zero, gets wrong.
func oddValues(b *builder) source {
	const least = math.SmallestNonzeroFloat32
	return b.oneOf(0, negativeZero, least, -least, 3*least, 1e-39, -1e-38, 1, -1, math.MaxFloat32,
		infinity, -infinity, nan, math.Float32frombits(0xFFC00001), math.Float32frombits(0x7FFFFFFF))
}

// closeValues differ only in their last bits, so that every pass of a radix select has work to do.
func closeValues(b *builder) source {
	return func(_, _ int) float32 { return math.Float32frombits(0x3F7FF000 + b.random.Uint32N(0x2000)) }
}

// tinyValues have products that are denormal, or round to zero.
func tinyValues(b *builder) source { return b.spread(0, 1e-22) }

var (
	byMagnitude = scoreCase{"magnitude", kernels.ScoreMagnitude, normalValues}
	byTies      = scoreCase{"ties", kernels.ScoreMagnitude, tiedValues}
	byProduct   = scoreCase{"product", kernels.ScoreProduct, normalValues}
	scoreCases  = []scoreCase{
		byMagnitude,
		byTies,
		{"odd", kernels.ScoreMagnitude, oddValues},
		{"close", kernels.ScoreMagnitude, closeValues},
		{"signed", kernels.ScoreSigned, normalValues},
		{"signed-odd", kernels.ScoreSigned, oddValues},
		byProduct,
		{"product-odd", kernels.ScoreProduct, oddValues},
		{"product-tiny", kernels.ScoreProduct, tinyValues},
		{"random", kernels.ScoreRandom, nil},
	}
)

func (c scoreCase) scoring(b *builder) kernels.Scoring {
	if c.score != kernels.ScoreRandom {
		return kernels.Scoring{Score: c.score}
	}
	return kernels.Scoring{Score: c.score, Seed: vector(b, kernels.Int32, b.random.Uint32())}
}

// scored places a matrix to be scored. Unless whole is set, garbage lies under its zero bits.
func (c scoreCase) scored(b *builder, s shape, p pattern, whole bool) kernels.Scored {
	m := kernels.Scored{Mask: b.mask(s.rows, s.cols, p), Key: uint32(b.placed)}
	if b.storage.kept {
		w := b.stored(s.rows, s.cols, pruned(10), c.values(b))
		m.Values, m.Layout, m.Starts = w.Values, w.Mask, w.Starts
		if c.score == kernels.ScoreProduct {
			m.Other = b.like(w, c.values(b))
		}
		return m
	}
	used := m.Mask
	if whole {
		used = kernels.Tensor{}
	}
	if c.score != kernels.ScoreRandom {
		m.Values = b.masked(s.rows, s.cols, used, c.values(b))
	}
	if c.score == kernels.ScoreProduct {
		// Other need not have the stride of Values.
		b.wide = !b.wide
		m.Other = b.masked(s.rows, s.cols, used, c.values(b))
		b.wide = !b.wide
	}
	return m
}
