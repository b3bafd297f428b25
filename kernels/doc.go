// Package kernels is the contract between models and back ends: the ops, the tensors that they
// read and write, and the [Device] that runs them. Open one with package device.
//
// Most programs use only [Device], [Precision] and the error types; package nn records the ops.
//
// # Rules that every op follows
//
// Tensors are row-major matrices. Each row starts on a 16-byte boundary (a mask's, on a word).
// A tensor may be a range of columns of a wider one, so an op writes nothing beyond Cols, and
// what lies there never reaches a result. A field marked optional may be the zero [Tensor].
//
// Rows past an op's [Live] count may hold anything, NaN included. They never reach a result, and
// an op leaves them unchanged. The count may be zero.
//
// An "operand" tensor has the type [Info.Operand]. A "float" tensor is float32 or the operand
// type. Sums are float32 or wider, and conversions round to nearest even.
//
// What lies under a zero bit of a mask never reaches a result, even if it is NaN.
//
// Outputs share no memory with other tensors of the op, except where its comment allows.
//
// The same inputs give the same bits on one kind of chip, at any thread count. The ops that
// write masks give the same bits on every back end.
package kernels
