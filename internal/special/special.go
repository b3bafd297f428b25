// Package special holds the token ids that models, decoders and tokenizers agree on.
package special

// The ids that frame a sentence.
const (
	Begin = 2 // what a decoder reads first
	End   = 3 // the last token of every source and target
)
