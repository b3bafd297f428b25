package main

import (
	"github.com/spf13/cobra"

	"github.com/espalier/espalier/cmd/espalier/internal/show"
	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/internal/lines"
	"github.com/espalier/espalier/train/bleu"
)

const standardInput = "standard input"

func newScoreCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "score REFERENCE",
		Short:   "Score the translations on standard input with BLEU, as sacreBLEU does",
		Example: "  espalier translate run < test.en | espalier score test.de",
		Args:    arguments("REFERENCE"),
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		references, err := lines.ReadFile(args[0])
		if err != nil {
			return err
		}
		translations, err := lines.ReadAll(cmd.InOrStdin(), standardInput)
		if err != nil {
			return err
		}
		score, err := bleu.Corpus(translations, references)
		if err != nil {
			return fault.Input("scoring %s against %s: %w", standardInput, args[0], err)
		}
		if *asJSON {
			return show.JSON(cmd.OutOrStdout(), score)
		}
		result(cmd, "%s", score)
		return nil
	}
	return cmd
}
