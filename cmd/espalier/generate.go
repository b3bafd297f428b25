package main

import (
	"cmp"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/espalier/espalier/cmd/espalier/internal/option"
	"github.com/espalier/espalier/cmd/espalier/internal/show"
	"github.com/espalier/espalier/generate"
	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/internal/lines"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/model"
	"github.com/espalier/espalier/nn/decode"
)

type generateFlags struct {
	prompt, promptFile string
	batch              int
	maxTokens          int
	echo               bool
	sampling           decode.Sampling
	device             deviceFlags
}

func newGenerateCommand() *cobra.Command {
	f := generateFlags{maxTokens: 100, batch: 8}
	cmd := &cobra.Command{
		Use:   "generate MODEL --prompt TEXT",
		Short: "Continue a text with a language model",
		Example: "  espalier generate run --prompt 'The pear tree'\n" +
			"  espalier generate model.safetensors --prompts prompts.txt > texts.jsonl\n" +
			"  espalier generate distilbert/distilgpt2 --temperature 0.8 --top-p 0.95 --seed 7 < prompt.txt",
		Args: arguments("MODEL"),
		RunE: func(cmd *cobra.Command, args []string) error { return f.run(cmd, args[0]) },
	}
	flags := cmd.Flags()
	flags.StringVar(&f.prompt, "prompt", "", "the `TEXT` to continue (default: standard input, unless that is a terminal)")
	flags.StringVar(&f.promptFile, "prompts", "", "continue each line of this `FILE`, or with - of standard input, and print a line of JSON for each")
	flags.Var(option.Count(&f.batch, 1), "batch", "how many of those are continued at once")
	flags.Var(option.Count(&f.maxTokens, 1), "max-tokens", "the most tokens to add, unless the model's own settings give a number")
	flags.Var(option.NotNegative(&f.sampling.Temperature), "temperature",
		"draw tokens at this temperature; 0 takes the likeliest (default: the model's, or 0, or 1 with --top-k or --top-p)")
	flags.Var(option.Count(&f.sampling.TopK, 0), "top-k", "draw among this many of the likeliest tokens; 0 for all")
	flags.Var(option.Positive(&f.sampling.TopP), "top-p", "and among the fewest that have this share of the probability, up to 1")
	flags.Var(option.Positive(&f.sampling.RepetitionPenalty), "repetition-penalty", "above 1, makes the tokens that the text has already less likely")
	registerSeed(flags, &f.sampling.Seed)
	flags.BoolVar(&f.echo, "echo", true, "print the prompt first; --echo=false prints only what follows it")
	f.device.register(flags)
	return cmd
}

func (f *generateFlags) readPrompts(cmd *cobra.Command) ([]string, error) {
	file, isFile := cmd.InOrStdin().(*os.File)
	switch {
	case f.promptFile == "-":
		return lines.ReadAll(cmd.InOrStdin(), standardInput)
	case cmd.Flags().Changed("prompts"):
		return lines.ReadFile(f.promptFile)
	case cmd.Flags().Changed("prompt") || isFile && term.IsTerminal(int(file.Fd())):
		return []string{f.prompt}, nil
	}
	all, err := lines.ReadAll(cmd.InOrStdin(), standardInput)
	return []string{strings.Join(all, "\n")}, err
}

// overrule puts the flags that were given in the place of the model's own settings.
func (f *generateFlags) overrule(cmd *cobra.Command, g *generate.Generator) {
	flags, own := cmd.Flags(), &g.Sampling
	own.Seed, own.RepetitionPenalty = f.sampling.Seed, cmp.Or(f.sampling.RepetitionPenalty, own.RepetitionPenalty)
	own.TopP, g.MaxTokens = cmp.Or(f.sampling.TopP, own.TopP), cmp.Or(given(flags, "max-tokens", f.maxTokens), g.MaxTokens)
	if flags.Changed("top-k") {
		own.TopK = f.sampling.TopK
	}
	if flags.Changed("temperature") {
		own.Temperature = f.sampling.Temperature
	} else if flags.Changed("top-k") || flags.Changed("top-p") {
		own.Temperature = cmp.Or(own.Temperature, 1)
	}
	if own.Temperature == 0 && flags.Changed("seed") {
		note(cmd, "warning: --seed has no effect on the likeliest text; --temperature 1 draws one")
	}
}

func (f *generateFlags) run(cmd *cobra.Command, name string) error {
	if f.sampling.TopP > 1 {
		return fault.Input("--top-p is %v, but must be at most 1, such as 0.95", f.sampling.TopP)
	}
	many := cmd.Flags().Changed("prompts")
	if many && cmd.Flags().Changed("prompt") {
		return fault.Input("give --prompt with a text or --prompts with a file, but not both")
	}
	return f.device.withModel(cmd, name, func(dev kernels.Device, m *model.Model) (err error) {
		prompts, err := f.readPrompts(cmd)
		if err != nil {
			return err
		}
		context, err := generate.ContextFor(m, given(cmd.Flags(), "max-tokens", f.maxTokens), prompts...)
		if err != nil {
			return err
		}
		generator, err := generate.New(dev, m, generate.Options{Context: context, Batch: min(f.batch, len(prompts)), MemoryLimit: f.device.memoryLimit})
		if err != nil {
			return err
		}
		defer closeInto(&err, generator)
		f.overrule(cmd, generator)
		for i, prompt := range prompts {
			if tokens := len(generator.Encode(prompt)); tokens > context && many {
				note(cmd, "warning: line %d has %d tokens, of which the model reads the last %d", i+1, tokens, context)
			} else if tokens > context {
				note(cmd, "warning: the prompt has %d tokens, of which the model reads the last %d", tokens, context)
			}
		}
		if many {
			return printContinuations(cmd, generator, prompts)
		}
		return f.stream(cmd, generator, prompts[0])
	})
}

// printContinuations prints JSON, since a text may have line breaks of its own.
func printContinuations(cmd *cobra.Command, generator *generate.Generator, prompts []string) error {
	for text, err := range generator.GenerateAll(cmd.Context(), prompts) {
		if err == nil {
			err = show.JSON(cmd.OutOrStdout(), map[string]string{"prompt": prompts[0], "text": text})
		}
		if err != nil {
			return err
		}
		prompts = prompts[1:]
	}
	return nil
}

// stream prints each character as soon as it is whole.
func (f *generateFlags) stream(cmd *cobra.Command, generator *generate.Generator, prompt string) error {
	out := cmd.OutOrStdout()
	write := func(text string) error {
		if show.IsTerminal(out) { // on which a model's control characters must not act
			var safe strings.Builder
			show.Line(&safe, "%s", text)
			text = strings.TrimSuffix(safe.String(), "\n")
		}
		_, err := io.WriteString(out, text)
		return err
	}
	if f.echo {
		if err := write(prompt); err != nil {
			return err
		}
	}
	for text, err := range generator.Stream(cmd.Context(), prompt) {
		if err == nil {
			err = write(text)
		}
		if err != nil {
			return err
		}
	}
	return write("\n")
}
