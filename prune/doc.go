// Package prune removes weights from a model as it trains, in memory that is planned before step 1.
//
// A [Config] makes four choices. Its [Scope] shares the pruning out among the matrices, its
// [Criterion] scores the weights, its [Pattern] gives the shape of what goes, and its [Schedule] says
// how much and when. Package train follows a Config by itself. In a loop of your own, make a [Pruner]
// before the session starts, and either call [Pruner.Prune] whenever you like, or follow the schedule
// with [Pruner.BeforeUpdate] and [Pruner.AfterUpdate].
//
// A prune flips an exact number of bits in the parameters' masks, in place. Counts round half to even.
// Among equal scores the earlier weight goes first, so the same weights give the same mask on every
// device. A pruned weight stays pruned, unless [Regrowth] brings it back.
package prune
