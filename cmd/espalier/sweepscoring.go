package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/espalier/espalier/cmd/espalier/internal/sweep"
	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/internal/lines"
	"github.com/espalier/espalier/train/bleu"
	"github.com/espalier/espalier/train/data"
	"github.com/espalier/espalier/train/recipe"
)

// resolveScoring checks the text that the models are scored on, so that no fault in it waits for the first of them.
func (s *sweepFlags) resolveScoring(cmd *cobra.Command, work *sweep.Sweep, all flagValues, planner *sweepPlanner) (err error) {
	remedy := "--valid-src with --valid-tgt, or --test-src with --test-tgt"
	if isOneShot(all) {
		remedy = "--valid-text or --test-text, or for a translation model " + remedy
	} else if all["text"] != nil {
		remedy = "--valid-text or --test-text"
		err = refuseUnused(cmd.Flags(), "with --text", append([]string{"test-src", "test-tgt"}, searchFlags...)...)
	} else {
		err = refuseUnused(cmd.Flags(), "without --text", "test-text")
	}
	if err != nil {
		return err
	}
	work.Scoring = sweep.Settings{"beam": cmd.Flags().Lookup("beam").Value.String()}
	valid := sweep.EvalSet{Name: "valid", Source: all.get("valid-src"), Target: all.get("valid-tgt"), Text: all.get("valid-text")}
	for _, set := range []sweep.EvalSet{valid, s.test} {
		if set == (sweep.EvalSet{Name: set.Name}) {
			continue
		}
		references, err := checkEvalSet(set)
		if err != nil {
			return err
		}
		// A sweep that names no tokenizer was scored with 13a, and its figures must not be mixed with others.
		if tokenizer := bleu.TokenizerFor(references); tokenizer != bleu.Mteval13a {
			work.Scoring[set.Name+" tokenizer"] = string(tokenizer)
		}
		if subwords := bleu.SubwordsOf(references); subwords != bleu.Words {
			work.Scoring[set.Name+" subwords"] = string(subwords)
		}
		set.Format = string(recipe.HeldOutFormat(data.Format(all.get("format")), all.get("text"), set.Text))
		work.EvalSets = append(work.EvalSets, set)
	}
	if all["valid-corpus"] != nil {
		note(cmd, "--valid-corpus gives a validation loss; for validation BLEU too, give --valid-src with --valid-tgt")
	} else if len(work.EvalSets) == 0 {
		return fault.Input("there is nothing to compare the runs by: give %s", remedy)
	}

	where := all.only("device", "precision", "memory-limit")
	work.TranslateFlags = where.with(all.only(searchFlags...)).arguments()
	if isOneShot(all) { // A run's model knows its own.
		work.TranslateFlags = append(work.TranslateFlags, all.only("prefix").arguments()...)
	}
	work.EvalFlags = where.with(all.only("context", "max-length", "text-field", "label-field", "cache-dir")).arguments()
	if penalty := cmd.Flags().Lookup("length-penalty"); penalty.Value.String() != penalty.DefValue {
		work.Scoring[penalty.Name] = penalty.Value.String()
	}
	for name, path := range all.only("test-src", "test-tgt", "test-text") {
		if work.Scoring[name], err = planner.identify(path[0]); err != nil {
			return err
		}
	}
	return nil
}

// checkEvalSet returns the references, if the set is for translation.
func checkEvalSet(set sweep.EvalSet) ([]string, error) {
	if set.Text != "" {
		_, err := lines.ReadFile(set.Text)
		return nil, err
	}
	if set.Source == "" || set.Target == "" {
		return nil, fault.Input("--%[1]s-src and --%[1]s-tgt need each other", set.Name)
	}
	sources, sourceErr := lines.ReadFile(set.Source)
	targets, targetErr := lines.ReadFile(set.Target)
	if err := errors.Join(sourceErr, targetErr); err != nil {
		return nil, err
	}
	sources, targets = withoutBlankTail(sources, len(targets)), withoutBlankTail(targets, len(sources))
	if len(sources) != len(targets) || len(sources) == 0 {
		return nil, fault.Input("%s has %d lines and %s has %d, but they need the same number, above 0",
			set.Source, len(sources), set.Target, len(targets))
	}
	return targets, nil
}
