// Package bleu scores translations with corpus BLEU, as sacreBLEU does by default: one reference,
// case kept, the "13a" tokenization of WMT's mteval script, n-grams up to 4 and exponential
// smoothing. Like sacreBLEU, it does not normalise Unicode.
package bleu
