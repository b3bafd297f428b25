// Package transformer is the encoder-decoder model of "Attention Is All You Need" (Vaswani and others,
// 2017), for translation.
//
// An example has the tokens "source" and "target", each ending in the end token, 3. The decoder reads
// the target shifted by one, with the begin token, 2, in front.
package transformer
