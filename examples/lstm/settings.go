package main

import (
	"errors"
	"flag"
	"fmt"
	"io"

	"github.com/espalier/espalier/prune"
	"github.com/espalier/espalier/train"
)

// settings is the command line. Its defaults suit the generated task.
type settings struct {
	shape
	training, test      pair
	dir, branch, device string
	steps, batchTokens  int
	beam, threads       int
	rate, sparsity      float64
}

func parse(arguments []string, usage io.Writer) (s settings, err error) {
	flags := flag.NewFlagSet("lstm", flag.ContinueOnError)
	flags.SetOutput(usage)
	flags.StringVar(&s.training.source, "src", "", "the training `file` in the source language; by default data is generated")
	flags.StringVar(&s.training.target, "tgt", "", "the `file` of its translations, line by line")
	flags.StringVar(&s.test.source, "test-src", "", "a `file` to translate after training")
	flags.StringVar(&s.test.target, "test-tgt", "", "the `file` of its references, for BLEU")
	flags.StringVar(&s.dir, "out", "", "a `directory` that keeps the run and its translations; the same command resumes it")
	flags.StringVar(&s.branch, "branch", "", "a dense run's `checkpoint` to go on from, at most three tenths of the way in")
	flags.IntVar(&s.Vocab, "vocab", 4000, "the most tokens in the vocabulary")
	flags.IntVar(&s.Width, "width", 64, "the width of embeddings and states")
	flags.IntVar(&s.Layers, "layers", 2, "the layers of the encoder, and of the decoder")
	flags.Float64Var(&s.Dropout, "dropout", 0.1, "the dropout rate")
	flags.IntVar(&s.steps, "steps", 600, "the updates to make")
	flags.IntVar(&s.batchTokens, "batch-tokens", 256, "the target tokens of one update")
	flags.Float64Var(&s.rate, "lr", 0.01, "the highest learning rate")
	flags.Float64Var(&s.sparsity, "sparsity", 0.8, "the share of all matrices' weights to prune; 0 for none")
	flags.IntVar(&s.beam, "beam", 4, "the hypotheses to keep while translating")
	flags.StringVar(&s.device, "device", "auto", "auto, cpu or cuda[:N]")
	flags.IntVar(&s.threads, "threads", 0, "the CPU's threads; by default all")
	switch err := flags.Parse(arguments); {
	case err != nil:
		return s, err
	case flags.NArg() > 0:
		return s, fmt.Errorf("%q is no flag: see -help", flags.Arg(0))
	case (s.training.source == "") != (s.training.target == ""):
		return s, errors.New("give both -src and -tgt, or neither")
	case (s.test.source == "") != (s.test.target == ""):
		return s, errors.New("give both -test-src and -test-tgt, or neither")
	case s.training.source != "" && s.test.source == "" && s.dir == "":
		return s, errors.New("nothing would come of the run: give -out to keep it, or -test-src and -test-tgt to score it")
	case s.steps < 10 || s.beam < 1:
		return s, fmt.Errorf("-steps is %d and -beam is %d, but they must be at least 10 and 1", s.steps, s.beam)
	}
	return s, nil
}

// config lays the run out in tenths: it warms up in the first, prunes from the end of the third to the
// end of the seventh, and then cools down.
func (s settings) config() train.Config {
	tenth := s.steps / 10
	config := train.Config{
		Steps: s.steps, BatchTokens: s.batchTokens, Rate: s.rate, Warmup: tenth, Cooldown: 3 * tenth,
		Dir: s.dir, Branch: s.branch, LogEvery: tenth, SaveEvery: tenth, Keep: 10,
	}
	if s.sparsity != 0 {
		config.Prune.Schedule = prune.Cubic{Final: s.sparsity, Begin: 3 * tenth, End: 7 * tenth}
	}
	return config
}
