package main

import (
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/text/unicode/norm"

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
	signed := cmd.Flags().Bool("signature", false, "put the settings before the score, as sacreBLEU does for citing")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		references, err := lines.ReadFile(args[0])
		if err != nil {
			return err
		}
		translations, err := lines.ReadAll(cmd.InOrStdin(), standardInput)
		if err != nil {
			return err
		}
		translations, references = withoutBlankTail(translations, len(references)), withoutBlankTail(references, len(translations))
		score, err := bleu.Corpus(translations, references)
		if err != nil {
			return fault.Input("scoring %s against %s: %w", standardInput, args[0], err)
		}
		if alike, err := bleu.Corpus(composed(translations), composed(references)); err == nil && alike.BLEU != score.BLEU {
			note(cmd, "warning: the two texts store some letters in different Unicode forms, which sacreBLEU counts "+
				"as mistakes; with both in NFC, BLEU is %.2f", alike.BLEU)
		}
		if *asJSON {
			return show.JSON(cmd.OutOrStdout(), score)
		}
		line := score.String()
		if *signed {
			line = strings.Replace(line, " =", "|"+score.Signature+" =", 1)
		}
		result(cmd, "%s", line)
		return nil
	}
	return cmd
}

// withoutBlankTail drops the blank lines that an editor may have left after the first count.
func withoutBlankTail(text []string, count int) []string {
	for len(text) > count && strings.TrimSpace(text[len(text)-1]) == "" {
		text = text[:len(text)-1]
	}
	return text
}

func composed(text []string) []string {
	normal := make([]string, len(text))
	for i, line := range text {
		normal[i] = norm.NFC.String(line)
	}
	return normal
}
