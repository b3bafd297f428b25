// Package translate turns text into text with a model that espalier has trained.
//
// It opens a run's directory, a saved model, a checkpoint or an export, and does not import the trainer.
// For token ids, or for a model of your own, use package decode.
package translate
