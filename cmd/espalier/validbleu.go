package main

import (
	"github.com/spf13/pflag"

	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/nn/decode"
	"github.com/espalier/espalier/train"
	"github.com/espalier/espalier/train/data"
	"github.com/espalier/espalier/translate"
)

// validBLEUFlag is whether a run translates its validation text.
type validBLEUFlag bool

func (v *validBLEUFlag) register(flags *pflag.FlagSet) {
	flags.BoolVar((*bool)(v), "valid-bleu", false, "also translate the validation text greedily, and log its BLEU")
}

// addTo gives a job its scorer, if one is wanted.
func (v validBLEUFlag) addTo(work *job) error {
	if !v {
		return nil
	}
	model, translates := work.model.(decode.Model)
	text, parallel := work.config.Valid.(*data.Corpus)
	if !translates || !parallel {
		return fault.Input("--valid-bleu needs a translation model and validation text: give --valid-src with --valid-tgt, or --valid-corpus")
	}
	work.config.Scorers = map[string]train.Scorer{"bleu": translate.BLEUScorer(model, text, translate.Options{})}
	return nil
}
