package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/espalier/espalier/cmd/espalier/internal/config"
	"github.com/espalier/espalier/cmd/espalier/internal/option"
	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/nn"
	"github.com/espalier/espalier/train"
	"github.com/espalier/espalier/train/tokenizer"
)

const modelTable = "model"

// trainFlags are the settings that train and plan share. After resolve, task and run hold what the
// command line, the config file and the preset's recipe come to, in that order of rank.
type trainFlags struct {
	corpus    corpusFlags
	validBLEU validBLEUFlag
	pruning   pruneFlags
	device    deviceFlags

	configPath            string
	recipe                recipe
	optimizer             string
	momentum, weightDecay float64
	dropout, smoothing    float64
	profile               bool

	planning bool // whether no weights will be needed

	task task
	run  train.Config
}

func (t *trainFlags) register(flags *pflag.FlagSet) {
	const ofPreset = " (default: the preset's)"
	run := &t.run
	run.Clip, run.LogEvery, run.SaveEvery, run.Keep = 1, 100, 1000, 3
	t.optimizer, t.dropout, t.smoothing = "adamw", 0.1, 0.1

	flags.StringVar(&run.Dir, "out", "", "the run's `DIR`, for metrics, checkpoints and the model")
	flags.StringVar(&t.configPath, config.Flag, "", "a TOML `FILE` that sets any of these flags, and the model's sizes")
	t.corpus.register(flags)
	t.validBLEU.register(flags)

	registerPreset(flags, &t.recipe, "the model's sizes and its recipe")
	flags.StringVar(&run.Init, "init", "", "start from the weights, masks and tokenizer of a saved model, a `DIR|FILE`, or of a Hugging Face GPT-2")
	flags.StringVar(&run.Branch, "branch", "", "go on from a dense run's checkpoint, a `DIR|FILE`, that has these settings")
	flags.StringVar(&run.Teacher.Path, "teacher", "", "learn from the predictions of a saved model too, a `DIR|FILE`")
	flags.Var(option.Positive(&run.Teacher.Share), "teacher-share", "the teacher's share of each target, up to 1 (default 0.5)")
	flags.Var(option.Share(&t.dropout), "dropout", "the share of activations dropped")
	flags.Var(option.Share(&t.smoothing), "label-smoothing", "the share of each label spread over the vocabulary; with --text, 0 unless given")

	flags.Var(option.Count(&run.Steps, 1), "steps", "the updates to make"+ofPreset)
	flags.Var(option.Count(&run.Epochs, 1), "epochs", "or the passes over the corpus")
	flags.Var(option.Count(&run.BatchTokens, 1), "batch-tokens", "the target tokens of one update"+ofPreset)
	flags.Var(option.Positive(&run.Rate), "lr", "the learning rate at the end of the warm-up"+ofPreset)
	flags.Var(option.Count(&run.Warmup, 0), "warmup", "steps of warm-up; 0 keeps the rate constant"+ofPreset)
	flags.Var(option.Count(&run.Cooldown, 0), "cooldown", "the last steps, over which the rate falls to nothing")
	flags.Var(option.Choice(&t.optimizer, "adamw", "sgd"), "optimizer", "AdamW keeps 8 bytes a weight; SGD 4 with momentum, else none")
	flags.Var(option.Share(&t.momentum), "momentum", "SGD's momentum")
	flags.Var(option.NotNegative(&t.weightDecay), "weight-decay", "decoupled weight decay, on matrices")
	flags.Var(option.NotNegative(&run.Clip), "clip", "the limit on the gradient's norm; 0 for none")
	registerSeed(flags, &run.Seed)
	t.pruning.register(flags)

	flags.Var(option.Count(&run.LogEvery, 1), "log-every", "steps between lines of metrics")
	flags.Var(option.Count(&run.SaveEvery, 1), "save-every", "steps between checkpoints")
	flags.Var(option.Count(&run.Keep, 1), "keep", "how many of the latest checkpoints stay, beside the best")
	flags.Var(option.Count(&run.ValidEvery, 1), "valid-every", "steps between validations (default: --save-every)")
	flags.Var(option.Count(&run.Patience, 0), "patience", "end after this many validations without a new best, once pruned")
	t.device.register(flags)
	flags.BoolVar(&run.Debug, "debug", false, "run op by op, and name the first with a bad output")
	profileFlag(flags, &t.profile)
}

func registerSeed(flags *pflag.FlagSet, seed *uint64) {
	*seed = 1
	flags.Var(option.Seed(seed), "seed", "sets every random choice")
}

// resolve settles and checks all that it can without reading the corpus.
func (t *trainFlags) resolve(cmd *cobra.Command) error {
	flags := cmd.Flags()
	typedSteps, typedEpochs := flags.Changed("steps"), flags.Changed("epochs")
	file, err := config.Load(t.configPath)
	if err != nil {
		return err
	}
	if err := file.Apply(flags, modelTable); err != nil {
		return err
	}
	switch {
	case typedSteps && !typedEpochs:
		t.run.Epochs = 0
	case typedEpochs && !typedSteps:
		t.run.Steps = 0
	case t.run.Steps != 0 && t.run.Epochs != 0:
		return fault.Input("give --steps or --epochs, but not both")
	}
	if err := t.corpus.check(); err != nil {
		return err
	}
	if err := t.resolveTask(cmd, file); err != nil {
		return err
	}
	if t.run.Prune, err = t.pruning.resolve(flags, t.run.Seed); err != nil {
		return err
	}
	return t.resolveRun(cmd)
}

// resolveTask chooses the kind of model, by the text or else by what --init names, and has it resolved.
func (t *trainFlags) resolveTask(cmd *cobra.Command, file config.File) error {
	switch teacher := t.run.Teacher; {
	case teacher.Path == "" && teacher.Share != 0:
		return fault.Input("--teacher-share needs --teacher")
	case teacher.Share > 1:
		return fault.Input("--teacher-share is %v, but must be at most 1", teacher.Share)
	}
	t.task = &translationTask{trainFlags: t}
	if t.corpus.text.given() || !t.corpus.training.given() && namesLanguageModel(t.run.Init) {
		t.task = &languageTask{trainFlags: t}
	}
	return t.task.resolve(cmd, file)
}

// adopt takes the tokenizer of the model that --init names. fitsPreset is whether it has the preset's sizes.
func (t *trainFlags) adopt(cmd *cobra.Command, name, shape string, fitsPreset bool, vocabulary *tokenizer.Tokenizer) error {
	if cmd.Flags().Changed("preset") && t.configPath == "" && !fitsPreset {
		return fault.Input("%s is not a %s model (%s): leave out --preset", name, t.recipe, shape)
	}
	if t.corpus.options.Whitespace {
		note(cmd, "the tokenizer is that of %s, so --tokenizer %s learns none", name, whitespace)
	}
	t.corpus.options.Tokenizer = cmp.Or(t.corpus.options.Tokenizer, vocabulary)
	return nil
}

// adjust lets the config file's table, and then the flags, change a model's config, whose fields the other
// arguments point to.
func (t *trainFlags) adjust(flags *pflag.FlagSet, file config.File, model any, vocab *int, dropout, smoothing *float64) error {
	usual, text := *vocab, &t.corpus.options
	*vocab = 0
	if err := file.Decode(modelTable, model); err != nil {
		return err
	}
	// Text that comes in pieces has its vocabulary already, so the preset's is no limit on it.
	text.Vocab = cmp.Or(text.Vocab, *vocab)
	if *vocab = cmp.Or(text.Vocab, usual); !text.Whitespace {
		text.Vocab = *vocab
	}
	if text.Tokenizer != nil {
		if *vocab = text.Tokenizer.Size(); flags.Changed("vocab") && text.Vocab < *vocab {
			return fault.Input("--vocab is %d, but the tokenizer that was given has %d tokens", text.Vocab, *vocab)
		}
	}
	if flags.Changed("dropout") {
		*dropout = t.dropout
	}
	if flags.Changed("label-smoothing") {
		*smoothing = t.smoothing
	}
	return nil
}

func (t *trainFlags) resolveRun(cmd *cobra.Command) error {
	flags, run := cmd.Flags(), &t.run
	if run.Epochs == 0 {
		run.Steps = cmp.Or(run.Steps, t.recipe.steps)
	}
	run.BatchTokens, run.Rate = cmp.Or(run.BatchTokens, t.recipe.batchTokens), cmp.Or(run.Rate, t.recipe.rate)
	if !flags.Changed("warmup") {
		run.Warmup = t.recipe.warmup
	}
	run.Warmup, run.Clip = cmp.Or(run.Warmup, train.Off), cmp.Or(run.Clip, train.Off)
	run.MemoryLimit = t.device.memoryLimit
	run.Optimizer = nn.AdamW{WeightDecay: t.weightDecay}

	var errs []error
	if t.optimizer == "sgd" {
		run.Optimizer = nn.SGD{Momentum: t.momentum, WeightDecay: t.weightDecay}
	} else if t.momentum != 0 {
		errs = append(errs, fault.Input("--momentum needs --optimizer sgd"))
	}
	if (run.Patience != 0 || run.ValidEvery != 0) && !t.corpus.validation.given() && t.corpus.text.validation == "" {
		errs = append(errs, fault.Input("--patience and --valid-every need --valid-src with --valid-tgt, or --valid-corpus, or --valid-text"))
	}
	return errors.Join(errs...)
}

// load reads the text, which settles the size of the vocabulary. The caller must close the result.
func (t *trainFlags) load(cmd *cobra.Command) (job, error) {
	loaded, err := t.task.load(cmd)
	if err != nil {
		return job{}, err
	}
	if err := t.validBLEU.addTo(&loaded); err != nil {
		return job{}, errors.Join(err, loaded.Close())
	}
	return loaded, nil
}

// A task is the part of a run's settings that depends on the kind of model.
type task interface {
	// resolve settles the model, the teacher and the recipe.
	resolve(cmd *cobra.Command, file config.File) error
	load(cmd *cobra.Command) (job, error)
	// standIn is load with made-up text, for a plan. Its result has nothing to close.
	standIn(cmd *cobra.Command) job
}

// A job is a model with its data and settings, and the words for it.
type job struct {
	model  train.Model
	source train.Source
	config train.Config
	shape  string // the model's sizes
	noise  string // its dropout and label smoothing
	io.Closer
}

func describeNoise(dropout, smoothing float64) string {
	return fmt.Sprintf("dropout %g, label smoothing %g", dropout, smoothing)
}
