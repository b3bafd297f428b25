// Package checkpoint opens the models and checkpoints that a training run saved, without the trainer.
// The format is described in docs/formats.md.
package checkpoint
