package main

import (
	"cmp"
	"errors"
	"fmt"
	"math"

	"github.com/spf13/cobra"

	"github.com/espalier/espalier/cmd/espalier/internal/show"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/nn"
	"github.com/espalier/espalier/nn/gpt"
	"github.com/espalier/espalier/nn/safetensors"
	"github.com/espalier/espalier/nn/transformer"
	"github.com/espalier/espalier/train"
	"github.com/espalier/espalier/train/data"
)

// An evaluation is how well a model predicts a text.
type evaluation struct {
	Perplexity float64 `json:"perplexity"`
	Loss       float64 `json:"nll_loss"` // in nats, for one token
	Tokens     int64   `json:"tokens"`
	// These are only a language model's.
	Context     int     `json:"context,omitempty"`
	BitsPerByte float64 `json:"bits_per_byte,omitempty"`
}

type evalFlags struct {
	corpus corpusFlags
	device deviceFlags
}

func newEvalCommand() *cobra.Command {
	var f evalFlags
	cmd := &cobra.Command{
		Use:   "eval MODEL --text FILE",
		Short: "Measure a model's perplexity on a text",
		Example: "  espalier eval run --text test.txt\n  espalier eval distilbert/distilgpt2 --text test.txt --json\n" +
			"  espalier eval run --src test.en --tgt test.de",
		Args: arguments("MODEL"),
	}
	asJSON := jsonFlag(cmd)
	f.corpus.text.register(cmd.Flags(), "evaluation", "the model's")
	f.corpus.training.register(cmd.Flags(), "", "a translation model")
	f.corpus.registerReading(cmd.Flags())
	f.device.register(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := cmp.Or(f.corpus.check(), f.corpus.require()); err != nil {
			return err
		}
		evaluate := f.language
		if f.corpus.training.given() {
			evaluate = f.translation
		}
		e, err := evaluate(cmd, args[0])
		if err != nil {
			return err
		}
		if *asJSON {
			return show.JSON(cmd.OutOrStdout(), e)
		}
		line := fmt.Sprintf("perplexity %.2f on %s tokens (%.4f nats each)", e.Perplexity, show.Count(e.Tokens), e.Loss)
		if e.Context > 0 {
			line += fmt.Sprintf(", in windows of %d; %.4f bits a byte", e.Context, e.BitsPerByte)
		}
		result(cmd, "%s", line)
		return nil
	}
	return cmd
}

func (f *evalFlags) language(cmd *cobra.Command, name string) (e evaluation, err error) {
	if err := refuseUnused(cmd.Flags(), "with --text", pairFlags...); err != nil {
		return e, err
	}
	model, err := findLanguageModel(cmd, name)
	if err != nil {
		return e, err
	}
	files, window := &f.corpus.text, cmp.Or(f.corpus.text.context, model.config.Context)
	if err := model.checkWindow(window); err != nil {
		return e, err
	}
	f.corpus.options.Tokenizer = model.tokenizer
	text, err := data.LoadText(files.training, files.options(f.corpus.options, window))
	if err != nil {
		return e, err
	}
	defer closeInto(&err, text)
	note(cmd, "text: %s", text.Report())
	saved, err := model.open(cmd)
	if err != nil {
		return e, err
	}
	defer closeInto(&err, saved)
	e, err = f.measure(cmd, gpt.New(model.config), saved.Weights, text)
	e.Context, e.BitsPerByte = window, e.Loss*float64(e.Tokens)/math.Ln2/float64(text.Report().Bytes)
	return e, err
}

func (f *evalFlags) translation(cmd *cobra.Command, name string) (e evaluation, err error) {
	saved, err := openTranslationModel(name)
	if err != nil {
		return e, err
	}
	defer closeInto(&err, saved)
	noteWarnings(cmd, saved.Model)
	f.corpus.options.Tokenizer = saved.tokenizer
	corpus, err := f.corpus.training.load(f.corpus.options)
	if err != nil {
		return e, err
	}
	defer closeInto(&err, corpus)
	note(cmd, "corpus: %s", corpus.Report())
	return f.measure(cmd, transformer.New(saved.config), saved.Weights, corpus)
}

// evalTokens is the size of a batch: enough rows for products to run at full speed.
const evalTokens = 2048

func (f *evalFlags) measure(cmd *cobra.Command, model train.Model, weights *safetensors.File, source train.Source) (e evaluation, err error) {
	dev, err := f.device.open(cmd)
	if err != nil {
		return e, err
	}
	defer closeInto(&err, dev)
	var (
		session *nn.Session
		graph   *nn.Graph
		loss    *nn.Loss
	)
	// Failing room for a whole batch, it runs in parts that hold just the longest example.
	for _, rows := range []int{evalTokens, 1} {
		capacity := nn.Capacity{Examples: evalTokens, Inputs: map[string]nn.Extent{}}
		for name, longest := range source.Longest() {
			capacity.Inputs[name] = nn.Extent{Rows: max(rows, longest), Longest: longest}
		}
		session = nn.NewSession(dev, model.Parameters(), nn.Options{MemoryLimit: f.device.memoryLimit})
		graph = session.Graph(nn.GraphOptions{Name: "evaluation", Capacity: capacity})
		loss = model.Loss(graph)
		if err = session.Start(); !errors.As(err, new(*kernels.OutOfMemoryError)) {
			break
		}
	}
	if err != nil {
		return e, err
	}
	defer closeInto(&err, session)
	if err := session.LoadModel(weights); err != nil {
		return e, err
	}
	var total nn.LossTotal
	count, batch := source.Epoch(0, 0, evalTokens)
	for index := range count {
		examples, err := batch(index)
		if err == nil {
			err = graph.Run(examples)
		}
		if err != nil {
			return e, err
		}
		part, err := loss.Take().Wait()
		if err != nil {
			return e, err
		}
		total = total.Add(part)
	}
	e.Tokens, e.Loss = total.Tokens, total.NLL/float64(total.Tokens)
	if e.Perplexity = math.Exp(e.Loss); math.IsNaN(e.Perplexity) || math.IsInf(e.Perplexity, 0) {
		return e, fmt.Errorf("the loss is %v: the model's weights are damaged, or its training diverged", e.Loss)
	}
	return e, nil
}
