// Package train trains a model and prunes it on the way.
//
// A [Trainer] takes any [Model] and any [Source] of batches. It fits each update into the memory there
// is, by micro-batches and then by recomputing activations, before step 1. Given a directory, it logs
// metrics and saves checkpoints there, and the same call later goes on from the newest one, to the same
// bits as a run that was never stopped.
//
// With [Config.World], several devices or machines train one model together.
package train
