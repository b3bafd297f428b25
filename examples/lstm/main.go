// Lstm trains a sequence-to-sequence LSTM with attention, prunes it as it goes, translates a test set
// and scores that by BLEU.
//
// With no flags it learns a generated task: to turn a list of English digits into the German ones,
// backward. With -src and -tgt it learns from real files. -help lists the rest.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/kernels/device"
	"github.com/espalier/espalier/train"
	"github.com/espalier/espalier/train/data"
)

func main() {
	log.SetFlags(0)
	// An interrupted run saves a checkpoint before it ends.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Stdout, os.Args[1:])
	stop()
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer, arguments []string) (err error) {
	s, err := parse(arguments, out)
	if err != nil {
		return err
	}
	scratch, err := os.MkdirTemp("", "lstm-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(scratch)) }()
	if s.dir == "" {
		s.dir = filepath.Join(scratch, "run")
	}
	corpus, test, err := load(s, scratch)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, corpus.Close()) }()
	if report := corpus.Report(); report.Blank.Count+report.Long.Count > 0 {
		fmt.Fprintf(out, "left out %d blank pairs and %d long ones\n", report.Blank.Count, report.Long.Count)
	}

	dev, err := device.Open(s.device, device.WithThreads(s.threads))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, dev.Close()) }()
	s.Vocab = corpus.VocabSize()
	m := newModel(s.shape)
	if err := learn(ctx, out, dev, m, corpus, s.config()); err != nil || len(test.sources) == 0 {
		return err
	}
	return test.score(ctx, out, dev, m, corpus.Tokenizer(), s)
}

// load reads the test set too, so that a mistake in it shows before the training rather than after.
func load(s settings, scratch string) (corpus *data.Corpus, test testSet, err error) {
	options := data.Options{Vocab: s.Vocab}
	if s.training.source == "" {
		options.CacheDir = scratch
		if s.training, err = generate(scratch, "train", 10000); err == nil && s.test.source == "" {
			s.test, err = generate(scratch, "test", 200)
		}
	}
	if err == nil && s.test.source != "" {
		test, err = readTestSet(s.test)
	}
	if err == nil {
		corpus, err = data.LoadParallel(s.training.source, s.training.target, options)
	}
	return corpus, test, err
}

func learn(ctx context.Context, out io.Writer, dev kernels.Device, m *model, corpus *data.Corpus, config train.Config) error {
	config.OnNotice = func(notice string) { fmt.Fprintln(out, notice) }
	config.OnStep = func(p train.Progress) {
		if p.Metrics != nil {
			fmt.Fprintf(out, "step %d: loss %.3f, sparsity %.3f\n", p.Step, p.Metrics.NLL, p.Metrics.Sparsity)
		}
	}
	trainer, err := train.New(dev, m, corpus, config)
	if err != nil {
		return err
	}
	fmt.Fprintln(out, "memory:", trainer.Fit())
	return errors.Join(trainer.Run(ctx), trainer.Close())
}
