// Package ref is the back end that the others are measured against: each op as the obvious Go loop,
// summed in float64.
//
// It is strict, so that a caller's mistake shows here first. New buffers and scratch hold NaN,
// matrix products read only the packed form of their weights, and an index or a span that breaks
// the contract is an error.
package ref
