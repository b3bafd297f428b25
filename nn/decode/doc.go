// Package decode translates with a trained model, a token at a time, in planned memory.
//
// The search is greedy. Keys and values are cached, so each step computes one row for each sentence
// that has not ended.
package decode
