// Package ranks joins the processes or goroutines that train one model together. It serves the trainer and
// the command, and may change in any release: a program uses package dist.
//
// A [World] is one rank's view of them all. Every rank must call its collectives in the same order:
// [Share] for small values, [World.BroadcastFile] for files, and those of a [Group]. A collective cannot tell a slow peer from a
// dead one, so each rank also sends the others a heartbeat that says how many collectives it has entered.
// When a rank is silent or stays behind for too long, the world fails on every rank, and whatever waits
// returns an error that names it.
//
// MPI carries all this between processes. Values between GPUs go through NCCL.
package ranks
