package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/espalier/espalier/cmd/espalier/internal/show"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/model"
)

func newEvalCommand() *cobra.Command {
	var text model.Data
	var options model.EvaluateOptions
	var where deviceFlags
	cmd := &cobra.Command{
		Use:   "eval MODEL --text FILE",
		Short: "Measure a model's perplexity on a text, or a classifier's accuracy",
		Example: "  espalier eval run --text test.txt\n  espalier eval distilbert/distilgpt2 --text test.txt --json\n" +
			"  espalier eval run --src test.en --tgt test.de",
		Args: arguments("MODEL"),
	}
	asJSON := jsonFlag(cmd)
	registerData(cmd.Flags(), &text, "", "evaluation")
	registerReading(cmd.Flags(), &options.DataOptions, "the model's, up to 2,048")
	where.register(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := text.Require(); err != nil {
			return err
		}
		options.MemoryLimit, options.OnNotice = where.memoryLimit, noticesOf(cmd)
		return where.withModel(cmd, args[0], func(dev kernels.Device, m *model.Model) error {
			e, err := model.Evaluate(cmd.Context(), dev, m, text, options)
			if err != nil {
				return err
			}
			if *asJSON {
				return show.JSON(cmd.OutOrStdout(), e)
			}
			result(cmd, "%s", formatEvaluation(e))
			return nil
		})
	}
	return cmd
}

func formatEvaluation(e model.Evaluation) string {
	if e.Accuracy != nil {
		return fmt.Sprintf("accuracy %s on %s texts (%.4f nats each)", show.Percent(*e.Accuracy), show.Count(e.Tokens), e.Loss)
	}
	line := fmt.Sprintf("perplexity %.2f on %s tokens (%.4f nats each)", e.Perplexity, show.Count(e.Tokens), e.Loss)
	if e.Context > 0 {
		line += fmt.Sprintf(", in windows of %d; %.4f bits a byte", e.Context, e.BitsPerByte)
	}
	return line
}
