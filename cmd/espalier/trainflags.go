package main

import (
	"cmp"
	"errors"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/espalier/espalier/cmd/espalier/internal/config"
	"github.com/espalier/espalier/cmd/espalier/internal/option"
	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/nn"
	"github.com/espalier/espalier/train"
	"github.com/espalier/espalier/train/recipe"
	"github.com/espalier/espalier/train/tokenizer"
)

const modelTable = "model"

// trainFlags are the settings that train and plan share. The command line outranks the config file, that outranks what
// a run that has begun has stored, and that outranks the preset.
type trainFlags struct {
	spec    recipe.Spec
	pruning pruneFlags
	device  deviceFlags

	configPath, tokenizer                string
	optimizer, decay                     string
	adam                                 nn.AdamW
	momentum, weightDecay                float64
	dropout, attentionDropout, smoothing float64
	scaleDropout, profile                bool
}

func (t *trainFlags) register(flags *pflag.FlagSet) {
	const ofPreset = " (default: the preset's)"
	s := &t.spec
	s.Clip, s.LogEvery, s.SaveEvery, s.Keep = 1, 100, 1000, 3
	t.optimizer, t.decay, t.dropout, t.smoothing = "adamw", string(train.InverseSqrt), 0.1, 0.1

	flags.StringVar(&s.Dir, "out", "", "the run's `DIR`, for metrics, checkpoints and the model")
	flags.BoolVar(&s.Overwrite, "overwrite", false, "train in a directory that holds other files, of which some may be replaced")
	flags.StringVar(&t.configPath, config.Flag, "", "a TOML `FILE` that sets any of these flags, and the model's sizes")
	registerData(flags, &s.Data, "", "training")
	registerData(flags, &s.ValidData, "valid-", "validation")
	flags.Var(option.Count(&s.Reading.Vocab, tokenizer.MinSize), "vocab", "the most tokens to learn"+ofPreset)
	flags.StringVar(&t.tokenizer, "tokenizer", "",
		"a tokenizer.json `FILE`, or \"whitespace\" for text that is already in pieces (default: learn BPE)")
	registerReading(flags, &s.Reading, "the model's, up to --batch-tokens and 1,024")
	flags.BoolVar(&s.ValidBLEU, "valid-bleu", false, "also translate the validation text greedily, and log its BLEU")
	registerPreset(flags, &s.Preset, "the model's sizes and its recipe")
	flags.StringVar(&s.Init, "init", "", "start from the weights, masks and tokenizer of a model: a `DIR|FILE`, or a name on the hub")
	flags.StringVar(&s.Branch, "branch", "", "go on from a dense run's checkpoint, a `DIR|FILE`, that has these settings")
	flags.StringVar(&s.Teacher.Path, "teacher", "", "learn from the predictions of a model too: a `DIR|FILE`, or a name on the hub")
	flags.Var(option.Positive(&s.Teacher.Share), "teacher-share", "the teacher's share of each target, up to 1 (default 0.5; with --distill, 0.9)")
	flags.BoolVar(&s.Distill, "distill", false, "first train a dense teacher in DIR/teacher, and then prune that while it learns from its predictions")
	flags.Var(option.Share(&t.dropout), "dropout", "the share of activations dropped")
	flags.BoolVar(&t.scaleDropout, "scale-dropout", false, "multiply it by the share of weights that stay (default: for tiny, without --dropout)")
	flags.Var(option.Share(&t.attentionDropout), "attention-dropout", "the share of attention's weights dropped (default: the model's, up to --dropout)")
	flags.Var(option.Share(&t.smoothing), "label-smoothing", "the share of each label spread over the vocabulary; with --text, 0 unless given")

	flags.Var(option.Count(&s.Steps, 1), "steps", "the updates to make"+ofPreset)
	flags.Var(option.Count(&s.Epochs, 1), "epochs", "or the passes over the corpus")
	flags.Var(option.Count(&s.BatchTokens, 1), "batch-tokens", "the target tokens of one update"+ofPreset)
	flags.Var(option.Positive(&s.Rate), "lr", "the learning rate at the end of the warm-up"+ofPreset)
	flags.Var(option.Count(&s.Warmup, 0), "warmup", "steps of warm-up; 0 keeps the rate constant (default: the preset's, up to 1/5 of the run)")
	flags.Var(option.Choice(&t.decay, train.Decays()...), "lr-decay", "how the rate falls after the warm-up; tiny adds the cool-down unless told otherwise")
	flags.Var(option.Count(&s.Cooldown, 0), "cooldown", "the last steps, over which the rate falls to nothing")
	flags.Var(option.Choice(&t.optimizer, "adamw", "sgd"), "optimizer", "AdamW keeps 8 bytes a weight; SGD 4 with momentum, else none")
	flags.Var(option.Share(&t.adam.Beta1), "adam-beta1", "how slowly AdamW's mean of the gradients forgets (default 0.9)")
	flags.Var(option.Share(&t.adam.Beta2), "adam-beta2", "how slowly its mean of their squares forgets (default 0.98)")
	flags.Var(option.Positive(&t.adam.Epsilon), "adam-epsilon", "what it adds to the root of that mean (default 1e-8)")
	flags.Var(option.Share(&t.momentum), "momentum", "SGD's momentum")
	flags.Var(option.NotNegative(&t.weightDecay), "weight-decay", "decoupled weight decay, on matrices (default: 0.25 for tiny, else 0)")
	flags.Var(option.NotNegative(&s.Clip), "clip", "the limit on the gradient's norm; 0 for none")
	registerSeed(flags, &s.Seed)
	t.pruning.register(flags)

	flags.Var(option.Count(&s.LogEvery, 1), "log-every", "steps between lines of metrics")
	flags.Var(option.Count(&s.SaveEvery, 1), "save-every", "steps between checkpoints")
	flags.Var(option.Count(&s.Keep, 1), "keep", "how many of the latest checkpoints stay, beside the best")
	flags.Var(option.Count(&s.ValidEvery, 1), "valid-every", "steps between validations (default: --save-every)")
	flags.Var(option.Count(&s.Patience, 0), "patience", "end after this many validations without a new best, once pruned")
	t.device.register(flags)
	flags.BoolVar(&s.Debug, "debug", false, "run op by op, and name the first with a bad output")
	profileFlag(flags, &t.profile)
}

func registerSeed(flags *pflag.FlagSet, seed *uint64) {
	*seed = 1
	flags.Var(option.Seed(seed), "seed", "sets every random choice")
}

func registerPreset(flags *pflag.FlagSet, chosen *string, usage string) {
	*chosen = recipe.DefaultPreset
	flags.Var(option.Choice(chosen, recipe.Presets()...), "preset", usage)
}

// resolve settles and checks all that it can of a single run without reading the corpus.
func (t *trainFlags) resolve(cmd *cobra.Command) (*recipe.Recipe, error) {
	stages, err := t.stages(cmd)
	if err != nil {
		return nil, err
	}
	if len(stages) > 1 {
		return nil, fault.Input("--distill makes two runs, and the second needs the first: plan the dense one, and then its student with --teacher")
	}
	return recipe.Resolve(cmd.Context(), stages[0])
}

// stages returns the runs that the flags ask for.
func (t *trainFlags) stages(cmd *cobra.Command) ([]recipe.Spec, error) {
	flags := cmd.Flags()
	typedSteps, typedEpochs := flags.Changed("steps"), flags.Changed("epochs")
	file, err := config.Load(t.configPath)
	if err == nil {
		err = errors.Join(file.Apply(flags, modelTable), file.Decode(modelTable, &t.spec.Shape))
	}
	if err == nil {
		t.spec.Notes, err = recallFlags(flags, t.spec.Dir)
	}
	if err != nil {
		return nil, err
	}
	spec := t.spec
	switch {
	case typedSteps && !typedEpochs:
		spec.Epochs = 0
	case typedEpochs && !typedSteps:
		spec.Steps = 0
	case spec.Steps != 0 && spec.Epochs != 0:
		return nil, fault.Input("give --steps or --epochs, but not both")
	}
	markGiven(flags, &spec)
	shape := &spec.Shape
	shape.Dropout = cmp.Or(given(flags, "dropout", &t.dropout), shape.Dropout)
	shape.AttentionDropout = cmp.Or(given(flags, "attention-dropout", &t.attentionDropout), shape.AttentionDropout)
	shape.LabelSmoothing = cmp.Or(given(flags, "label-smoothing", &t.smoothing), shape.LabelSmoothing)
	spec.ScaleDropout, spec.Decay = given(flags, "scale-dropout", &t.scaleDropout), given(flags, "lr-decay", train.Decay(t.decay))
	spec.MemoryLimit = t.device.memoryLimit
	if spec.Optimizer, err = t.resolveOptimizer(flags); err != nil {
		return nil, err
	}
	spec.Reading.Whitespace = t.tokenizer == whitespace
	if t.tokenizer != "" && !spec.Reading.Whitespace {
		if spec.Reading.Tokenizer, err = tokenizer.Load(t.tokenizer); err != nil {
			return nil, fault.Input("--tokenizer takes a tokenizer.json or %q: %w", whitespace, err)
		}
	}
	if err := t.pruning.fill(cmd, &spec); err != nil {
		return nil, err
	}
	spec.OnNotice = noticesOf(cmd)
	return spec.Stages()
}

func (t *trainFlags) resolveOptimizer(flags *pflag.FlagSet) (nn.Optimizer, error) {
	adam := t.adam
	switch {
	case t.optimizer == "sgd":
		return nn.SGD{Momentum: t.momentum, WeightDecay: t.weightDecay}, refuseUnused(flags, "with SGD", "adam-beta1", "adam-beta2", "adam-epsilon")
	case t.momentum != 0:
		return nil, fault.Input("--momentum needs --optimizer sgd")
	case flags.Changed("adam-beta1") && adam.Beta1 == 0 || flags.Changed("adam-beta2") && adam.Beta2 == 0:
		return nil, fault.Input("--adam-beta1 and --adam-beta2 must be above 0; for a mean that keeps nothing, give 1e-9")
	}
	adam.WeightDecay = given(flags, "weight-decay", cmp.Or(t.weightDecay, train.Off))
	return adam, nil
}

// markGiven leaves at zero what was not given, whose default is there only for the help, and turns off what was given as zero.
func markGiven(flags *pflag.FlagSet, s *recipe.Spec) {
	for name, count := range map[string]*int{
		"warmup": &s.Warmup, "cooldown": &s.Cooldown, "patience": &s.Patience, "log-every": &s.LogEvery, "save-every": &s.SaveEvery, "keep": &s.Keep,
	} {
		*count = given(flags, name, cmp.Or(*count, train.Off))
	}
	s.Clip, s.Preset = given(flags, "clip", cmp.Or(s.Clip, train.Off)), given(flags, "preset", s.Preset)
}

// given returns a flag's value, or zero if the flag was not set.
func given[T any](flags *pflag.FlagSet, name string, value T) (result T) {
	if flags.Changed(name) {
		result = value
	}
	return result
}
