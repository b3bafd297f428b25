package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/espalier/espalier/cmd/espalier/internal/option"
	"github.com/espalier/espalier/cmd/espalier/internal/show"
	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/internal/lines"
	"github.com/espalier/espalier/train/bleu"
)

const standardInput = "standard input"

func newScoreCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "score REFERENCE...",
		Short:   "Score the translations on standard input with BLEU or chrF, as sacreBLEU does",
		Example: "  espalier translate run < test.en | espalier score test.de\n  espalier score a.de b.de --metric chrf < test.out",
	}
	var options bleu.Options
	flags, metric := cmd.Flags(), "bleu"
	flags.Var(option.Choice(&metric, "bleu", "chrf"), "metric", "the score to compute")
	flags.Var(option.Choice(&options.Tokenizer, bleu.Mteval13a, bleu.Chinese, bleu.Characters, bleu.International, bleu.Whitespace),
		"tokenize", "how BLEU finds tokens (default: zh for Chinese, char for Japanese, 13a for text with spaces)")
	flags.BoolVar(&options.NoNormalize, "no-normalize", false, "count a letter in another Unicode form as a mistake, as sacreBLEU does")
	flags.BoolVar(&options.NoJoin, "no-join", false, "score subwords with @@ or ▁ as they stand, as sacreBLEU does")
	asJSON := jsonFlag(cmd)
	signed := flags.Bool("signature", false, "put the settings before the score, as sacreBLEU does for citing")
	cmd.RunE = func(cmd *cobra.Command, paths []string) error {
		if len(paths) == 0 {
			return arguments("REFERENCE")(cmd, paths)
		}
		translations, references, err := readScored(cmd.InOrStdin(), paths)
		if err != nil {
			return err
		}
		var score fmt.Stringer
		var signature string
		if metric == "chrf" {
			chrF, failed := options.ChrF(translations, references...)
			score, signature, err = chrF, chrF.Signature, failed
		} else {
			corpus, failed := options.BLEU(translations, references...)
			score, signature, err = corpus, corpus.Signature, failed
		}
		switch {
		case err != nil:
			return err
		case *asJSON:
			return show.JSON(cmd.OutOrStdout(), score)
		case *signed:
			result(cmd, "%s", strings.Replace(score.String(), " =", "|"+signature+" =", 1))
		default:
			result(cmd, "%s", score)
			if strings.Contains(signature, "norm:") || strings.Contains(signature, "join:") ||
				metric == "bleu" && !flags.Changed("tokenize") && !strings.Contains(signature, "tok:13a") {
				note(cmd, "the settings were chosen for this text: %s", signature)
			}
		}
		return nil
	}
	return cmd
}

// readScored reads the translations, and references of the same length.
func readScored(in io.Reader, paths []string) (translations []string, references [][]string, err error) {
	references = make([][]string, len(paths))
	for i, path := range paths {
		if references[i], err = lines.ReadFile(path); err != nil {
			return nil, nil, err
		}
	}
	if translations, err = lines.ReadAll(in, standardInput); err != nil {
		return nil, nil, err
	}
	shortest := len(translations)
	for _, reference := range references {
		shortest = min(shortest, len(reference))
	}
	translations = withoutBlankTail(translations, shortest)
	for i, path := range paths {
		references[i] = withoutBlankTail(references[i], shortest)
		if len(references[i]) != len(translations) {
			return nil, nil, fault.Input("%s has %d translations but %s has %d references: a score needs one of each for every sentence",
				standardInput, len(translations), path, len(references[i]))
		}
	}
	return translations, references, nil
}

// withoutBlankTail drops the blank lines that an editor may have left after the first count.
func withoutBlankTail(text []string, count int) []string {
	for len(text) > count && strings.TrimSpace(text[len(text)-1]) == "" {
		text = text[:len(text)-1]
	}
	return text
}
