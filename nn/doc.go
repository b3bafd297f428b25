// Package nn builds models and runs them in planned memory.
//
// A model declares its [Parameters], and has plain Go code that applies layers to values. A
// [Session] runs that code once for each [Graph], to record it; [Graph.Backward] appends the
// gradient. [Session.Start] then gives every value a place in one arena, and from there on a step
// copies a batch in and replays the recording. Nothing is allocated after Start.
//
// Examples are packed row after row, with no padding. A graph has a [Capacity], and splits a batch
// that is larger.
//
// A [Value] has a row for each position of an input or, once [Positions] has been reduced, for each
// example. [NewLoss] makes a loss of any value, and an [Op] is a layer whose kernels are the user's own.
//
// Every matrix has a mask of one bit a weight, which package prune rewrites in place. A pruned
// weight, its gradient and its moments are exactly zero.
//
// Data goes in and out as gorgonia.org/tensor tensors. Package train has a trainer on top of all this.
package nn
