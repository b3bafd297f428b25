package decode

import (
	"cmp"

	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/nn/family"
)

// Options are the settings of a [Translator]. The zero value is useful.
type Options struct {
	// BatchTokens is how many source tokens are translated at once, by default 2,048, or on the CPU
	// as many as 256 MiB of caches hold. Each counts once for every place in the beam. It shrinks by itself to fit the memory.
	BatchTokens int
	// MaxLength is the longest source, in tokens, that is translated whole; by default 256. A longer
	// one is translated in pieces, which are joined.
	MaxLength int
	// MaxOutput is the most tokens that a translation may have, by default MaxLength, unless twice its source's and
	// 12 more is higher.
	MaxOutput int
	// KeepRepeats leaves a translation whole that was caught in a loop until MaxOutput. Otherwise most of the repeats go.
	KeepRepeats bool
	// Prefix starts every piece of a long source but the first, which has it already. It is for a model that must be
	// told its task.
	Prefix      []int32
	Banned      []int32 // tokens that are never written, and have no share in the probabilities
	MemoryLimit int64   // as in [nn.Options]
	// Beam is how many hypotheses are kept for each source. The default of 1 is the greedy search.
	Beam int
	// NBest is how many translations [Translator.NBest] gives, by default 1. The beam is widened to it if need be, and the
	// search goes on until all of them are settled.
	NBest int
	// LengthPenalty is α: a finished hypothesis of n tokens, its end included, is ranked by its
	// log-probability divided by ((5+n)/6)^α. Zero ranks by probability alone, which favours short ones;
	// 0.6 is usual.
	LengthPenalty float64
}

const usualMaxLength, usualBatch = 256, 2048

// cpuBatchTokens is the default batch on the CPU. It is below the usual one where the caches would dwarf the pruned weights.
func cpuBatchTokens(shape family.Shape) int {
	const cacheBytes, rowsPerToken = 256 << 20, 4.5
	return min(usualBatch, 1+int(cacheBytes/(rowsPerToken*float64(2*4*shape.Width*max(shape.DecoderLayers, 1)))))
}

// These bounds are far past any gain, and keep planning quick and counts of rows inside 32 bits.
const (
	mostTokens        = 1 << 18 // in a batch, and in a source
	widestBeam        = 256
	mostLengthPenalty = 10
)

// size checks the options, and returns the batch that they ask for.
func (o Options) size() (batchSize, error) {
	switch {
	case o.BatchTokens < 0 || o.MaxLength < 0:
		return batchSize{}, fault.Input("the batch (%d tokens) and the longest source (%d) must not be negative", o.BatchTokens, o.MaxLength)
	case o.MaxLength > mostTokens:
		return batchSize{}, fault.Input("the longest source is %d tokens, but can be at most %d", o.MaxLength, mostTokens)
	case o.MaxOutput < 0 || o.MaxOutput > mostTokens:
		return batchSize{}, fault.Input("the longest translation is %d tokens, but must be 1 to %d", o.MaxOutput, mostTokens)
	case len(o.Prefix) >= cmp.Or(o.MaxLength, usualMaxLength):
		return batchSize{}, fault.Input("the prefix has %d tokens, which leaves no room in a source of %d",
			len(o.Prefix), cmp.Or(o.MaxLength, usualMaxLength))
	case o.Beam < 0 || o.Beam > widestBeam:
		return batchSize{}, fault.Input("the beam is %d wide, but must be 1 to %d", o.Beam, widestBeam)
	case o.NBest < 0 || o.NBest > widestBeam:
		return batchSize{}, fault.Input("%d translations of each source were asked for, but there can be 1 to %d", o.NBest, widestBeam)
	case !(o.LengthPenalty >= 0 && o.LengthPenalty <= mostLengthPenalty):
		return batchSize{}, fault.Input("the length penalty is %v, but must be 0 to %d", o.LengthPenalty, mostLengthPenalty)
	}
	length := cmp.Or(o.MaxLength, usualMaxLength)
	size := batchSize{longest: length + 1, output: cmp.Or(o.MaxOutput, length) + 1, beam: max(o.Beam, o.NBest, 1)}
	return size.withTokens(min(cmp.Or(o.BatchTokens, usualBatch), mostTokens) / size.beam), nil
}

// A batchSize is the most that is translated at once. Lengths include the end token.
type batchSize struct {
	tokens, sentences, longest, output, beam int
}

// withTokens returns a batch of that many source tokens, but with room for the longest source.
func (s batchSize) withTokens(tokens int) batchSize {
	const shortSentence = 8 // the length for which there is room in a full batch of sentences
	s.tokens = max(tokens, s.longest)
	s.sentences = max(1, s.tokens/shortSentence)
	return s
}

func (s batchSize) hypotheses() int { return s.sentences * s.beam }

func (s batchSize) longestOutput() int { return max(usualLimit(s.longest), s.output) }

// pastRows is the size of the caches of the translations so far.
func (s batchSize) pastRows() int {
	return s.beam * max(outputFactor*s.tokens+outputExtra*s.sentences, s.longestOutput())
}
