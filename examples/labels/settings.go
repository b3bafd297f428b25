package main

import (
	"errors"
	"flag"
	"fmt"
	"io"

	"github.com/espalier/espalier/prune"
	"github.com/espalier/espalier/train"
)

// files are the paths of the data. Only train and valid are needed.
type files struct{ train, valid, test, vectors string }

// settings is the command line. The length and rate of a run suit the small generated task by default.
type settings struct {
	shape
	files
	task, dir, device     string
	steps, batch          int
	show, threads, memory int
	rate, sparsity        float64
}

func parse(arguments []string, usage io.Writer) (s settings, err error) {
	flags := flag.NewFlagSet("labels", flag.ContinueOnError)
	flags.SetOutput(usage)
	flags.StringVar(&s.train, "train", "", "a `file` with a document a line, and its labels as __label__NAME; by default data is generated")
	flags.StringVar(&s.valid, "valid", "", "a `file` of documents to measure during training")
	flags.StringVar(&s.test, "test", "", "a `file` of documents to score and explain afterwards; by default those of -valid")
	flags.StringVar(&s.vectors, "vectors", "", "a word2vec or GloVe text `file`; by default embeddings start at random")
	flags.BoolVar(&s.Frozen, "freeze", false, "neither train nor prune the pretrained vectors")
	flags.StringVar(&s.task, "generate", "", "the `size` of generated data: small (the default) or large")
	flags.StringVar(&s.dir, "out", "", "a `directory` that keeps the run and attention.jsonl; the same command resumes it")
	flags.IntVar(&s.Filters, "filters", 500, "the convolution's outputs")
	flags.IntVar(&s.Window, "window", 3, "the words that the convolution sees at once")
	flags.Float64Var(&s.Dropout, "dropout", 0.1, "the dropout rate of the embeddings")
	flags.IntVar(&s.steps, "steps", 500, "the updates to make")
	flags.IntVar(&s.batch, "batch", 16, "the documents of one update")
	flags.Float64Var(&s.rate, "lr", 0.01, "the highest learning rate")
	flags.Float64Var(&s.sparsity, "sparsity", 0.8, "the share of each matrix to prune; 0 for none")
	flags.IntVar(&s.show, "show", 3, "the documents whose attention is shown")
	flags.IntVar(&s.memory, "memory", 0, "the limit on memory, in `MiB`; by default what is free")
	flags.StringVar(&s.device, "device", "auto", "auto, cpu or cuda[:N]")
	flags.IntVar(&s.threads, "threads", 0, "the CPU's threads; by default all")
	err = flags.Parse(arguments)
	_, known := tasks[s.task]
	switch {
	case err != nil:
		return s, err
	case flags.NArg() > 0:
		return s, fmt.Errorf("%q is no flag: see -help", flags.Arg(0))
	case (s.train == "") != (s.valid == ""):
		return s, errors.New("give both -train and -valid, or neither")
	case s.train == "" && s.vectors != "":
		return s, errors.New("generated data has its own vectors: give -train and -valid with -vectors")
	case s.train != "" && s.vectors == "" && s.Frozen:
		return s, errors.New("-freeze would keep random embeddings: give -vectors too")
	case s.task != "" && (!known || s.train != ""):
		return s, fmt.Errorf("-generate is %q, but must be small or large, and cannot go with -train", s.task)
	case s.steps < 10 || s.show < 0:
		return s, fmt.Errorf("-steps is %d and -show is %d, but they must be at least 10 and 0", s.steps, s.show)
	case s.memory < 0 || s.memory > 1<<30:
		return s, fmt.Errorf("-memory is %d, but must be a number of MiB, or 0 for all that is free", s.memory)
	}
	return s, nil
}

func (s settings) memoryBytes() int64 { return int64(s.memory) << 20 }

// config lays the run out in tenths: it warms up in the first, prunes from the end of the third to the
// end of the seventh, and then cools down.
func (s settings) config() train.Config {
	tenth := s.steps / 10
	config := train.Config{
		Steps: s.steps, Rate: s.rate, Warmup: tenth, Cooldown: 3 * tenth,
		Dir: s.dir, LogEvery: tenth, SaveEvery: tenth, MemoryLimit: s.memoryBytes(),
	}
	if s.sparsity != 0 {
		// Pretrained vectors are far larger than the other weights, and one ranking of all would spare only them.
		config.Prune = prune.Config{Scope: prune.Module, Schedule: prune.Cubic{Final: s.sparsity, Begin: 3 * tenth, End: 7 * tenth}}
	}
	return config
}
