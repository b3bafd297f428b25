package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/espalier/espalier/cmd/espalier/internal/option"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/model"
	"github.com/espalier/espalier/train/recipe"
)

func newRecoverCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "recover MODEL OUT --teacher MODEL --text FILE",
		Short: "Teach a pruned or shrunk model to predict as it did before; the same command again resumes",
		Long: "Recover distils the model as it was before pruning into the model as it is now. The masks stay as they are, and only\n" +
			"the blocks learn. Both models must fit on the device.",
		Example: "  espalier recover pruned recovered --teacher HuggingFaceTB/SmolLM2-135M --text train.txt",
		Args:    arguments("MODEL", "OUT"),
	}
	var r recipe.Recovery
	var saving model.SaveOptions
	var where deviceFlags
	flags := cmd.Flags()
	flags.StringVar(&r.Teacher, "teacher", "", "the model before it was pruned: a `DIR|FILE`, or a name on the hub")
	registerData(flags, &r.Data, "", "training")
	registerReading(flags, &r.Reading, "512")
	flags.Var(option.Count(&r.Tokens, 1), "tokens", "the most tokens to learn from (default 400000)")
	flags.Var(option.Count(&r.BatchTokens, 1), "batch-tokens", "the tokens of one update (default 1024)")
	flags.Var(option.Positive(&r.Rate), "lr", "the learning rate at its peak (default: by the size of the weights)")
	overwriteFlag(flags, &saving.Overwrite)
	registerSeed(flags, &r.Seed)
	where.register(flags)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		r.Model, r.MemoryLimit, r.OnNotice = args[0], where.memoryLimit, noticesOf(cmd)
		return where.withModel(cmd, r.Model, func(dev kernels.Device, m *model.Model) error {
			return runRecovery(cmd, dev, r, args[1], func() error { return model.CheckOutput(m, args[1], saving) })
		})
	}
	return cmd
}

// runRecovery trains in a directory beside out, and removes that once out is written. checkOut says whether out may be
// replaced, and is asked before the training and again after it.
func runRecovery(cmd *cobra.Command, dev kernels.Device, r recipe.Recovery, out string, checkOut func() error) error {
	if err := checkOut(); err != nil {
		return err
	}
	unfinished, err := unfinishedDir(out)
	if err != nil {
		return err
	}
	r.Dir = filepath.Join(unfinished, "recovery")
	work, err := r.Load(cmd.Context())
	if err != nil {
		return err
	}
	run, err := startRun(cmd, dev, *work)
	if err == nil {
		err = errors.Join(run.finish(), run.Close())
	}
	if err = errors.Join(err, work.Close()); errors.Is(err, context.Canceled) {
		return fmt.Errorf("%w; the same command resumes", err)
	} else if err != nil {
		return err
	}
	if err := checkOut(); err != nil {
		return err
	}
	recovered, err := openModel(cmd, r.Dir)
	if err != nil {
		return err
	}
	if err := errors.Join(saveModel(recovered, out, model.SaveOptions{Overwrite: true}), recovered.Close()); err != nil {
		return err
	}
	result(cmd, "%s has learned from %s for %d steps", out, r.Teacher, work.Config.Steps)
	err = os.RemoveAll(r.Dir)
	_ = os.Remove(unfinished) // It stays if it holds anything else.
	return err
}
