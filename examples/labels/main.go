// Labels trains a classifier that gives a document any number of labels, prunes it as it goes, scores it
// by F1, and shows which words each label attended to.
//
// With no flags it learns a generated task. With -train, -valid and -vectors it learns from real files.
// -help lists the rest.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"runtime/debug"
	"syscall"

	"gorgonia.org/tensor"

	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/kernels/device"
	"github.com/espalier/espalier/prune"
	"github.com/espalier/espalier/train"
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
	scratch, err := os.MkdirTemp("", "labels-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(scratch)) }()
	s.dir = cmp.Or(s.dir, filepath.Join(scratch, "run"))
	if s.train == "" {
		generated, err := tasks[cmp.Or(s.task, "small")].generate(scratch)
		if err != nil {
			return err
		}
		s.train, s.valid, s.vectors = generated.train, generated.valid, generated.vectors
	}
	c, err := load(out, s)
	if err != nil {
		return err
	}
	debug.FreeOSMemory() // The plan has no room for what reading left behind.

	dev, err := device.Open(s.device, device.WithThreads(s.threads))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, dev.Close()) }()
	m := newModel(c.shape)
	if err := learn(ctx, out, dev, m, c, s.config()); err != nil {
		return err
	}
	return c.test.report(ctx, out, dev, m, s)
}

func learn(ctx context.Context, out io.Writer, dev kernels.Device, m *model, c *corpus, config train.Config) (err error) {
	config.Valid, config.Scorers = c.validation, map[string]train.Scorer{"micro_f1": c.valid.microF1(m)}
	config.OnNotice = func(notice string) { fmt.Fprintln(out, notice) }
	config.OnStep = func(p train.Progress) {
		if p.Metrics != nil {
			fmt.Fprintf(out, "step %d: loss %.3f, micro F1 %.3f\n", p.Step, p.Metrics.Loss, p.Metrics.Scores["micro_f1"])
		}
	}
	config.OnPrune = func(event prune.Event) {
		if memory, err := dev.Memory(); err != nil {
			fmt.Fprintln(out, err)
		} else {
			fmt.Fprintf(out, "pruned to %.3f, with %d MiB in use\n", event.Sparsity, memory.Outside>>20)
		}
	}
	trainer, err := train.New(dev, m, c.training, config)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, trainer.Close()) }()
	fmt.Fprintln(out, "memory:", trainer.Fit())
	if c.pretrained != nil && trainer.Step() == 0 { // a checkpoint has its own
		table := tensor.New(tensor.WithShape(m.Words, m.Width), tensor.WithBacking(c.pretrained))
		if err := trainer.Session().SetWeights(m.embed.Table, table); err != nil {
			return err
		}
	}
	c.pretrained = nil
	debug.FreeOSMemory()
	return trainer.Run(ctx)
}
