package main

import (
	"context"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/espalier/espalier/cmd/espalier/internal/option"
	"github.com/espalier/espalier/internal/lines"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/nn/decode"
	"github.com/espalier/espalier/translate"
)

func newTranslateCommand() *cobra.Command {
	var where deviceFlags
	options := decode.Options{Beam: 1, LengthPenalty: 0.6, BatchTokens: 2048, MaxLength: 256}
	cmd := &cobra.Command{
		Use:     "translate DIR|FILE",
		Short:   "Translate standard input with a trained model, one line out for each line in",
		Example: "  espalier translate run < test.en > test.out\n  espalier translate model.safetensors --beam 4 < test.en",
		Args:    arguments("DIR|FILE"),
	}
	flags := cmd.Flags()
	flags.Var(option.Count(&options.Beam, 1), "beam", "the width of the search; 1 is greedy")
	flags.Var(option.NotNegative(&options.LengthPenalty), "length-penalty", "higher makes a beam favour longer translations")
	flags.Var(option.Count(&options.BatchTokens, 1), "batch-tokens", "the most source tokens to translate at once, over all the beam")
	flags.Var(option.Count(&options.MaxLength, 1), "max-length", "a line with more tokens is translated in pieces")
	where.register(flags)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		saved, err := openTransformer(args[0])
		if err != nil {
			return err
		}
		defer closeInto(&err, saved)
		noteWarnings(cmd, saved.Model)
		dev, err := where.open(cmd)
		if err != nil {
			return err
		}
		defer closeInto(&err, dev)
		options.MemoryLimit = where.memoryLimit
		return saved.translate(dev, options, cmd.InOrStdin(), cmd.OutOrStdout())
	}
	return cmd
}

// translate writes a line for each that it reads. If the input turns bad, the lines before are still written.
func (s *savedTransformer) translate(dev kernels.Device, options decode.Options, in io.Reader, out io.Writer) (err error) {
	translator, err := translate.New(dev, s.Model, options)
	if err != nil {
		return err
	}
	defer closeInto(&err, translator)
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()

	sources, readErr := make(chan string), error(nil)
	go func() {
		defer close(sources)
		reader := lines.NewReader(in, standardInput)
		defer closeInto(&readErr, reader)
		for reader.Scan() {
			select {
			case sources <- reader.Text():
			case <-ctx.Done():
				return
			}
		}
		readErr = reader.Err()
	}()

	for first := range sources {
		translations, err := translator.Translate(ctx, gather(first, sources)...)
		if err != nil {
			return err
		}
		if _, err := io.WriteString(out, strings.Join(translations, "\n")+"\n"); err != nil {
			return err
		}
	}
	return readErr
}

// gather adds to first the sources that follow without a pause. A file thus goes in large batches, while a
// person, or a program that waits for each answer, gets it at once.
func gather(first string, sources <-chan string) []string {
	const pause, mostBytes = 5 * time.Millisecond, 1 << 17
	batch := []string{first}
	for size := len(first); size < mostBytes; {
		select {
		case source, more := <-sources:
			if !more {
				return batch
			}
			batch, size = append(batch, source), size+len(source)+1
		case <-time.After(pause):
			return batch
		}
	}
	return batch
}
