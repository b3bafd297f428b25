package train

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/espalier/espalier/internal/archive"
	"github.com/espalier/espalier/internal/rundir"
	"github.com/espalier/espalier/internal/units"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/nn"
	"github.com/espalier/espalier/prune"
	"github.com/espalier/espalier/train/tokenizer"
)

// A Trainer is a run, with all its memory allocated.
type Trainer struct {
	*programs
	device    kernels.Device
	ranks     *coordinator
	source    Source
	config    Config
	given     Config               // with what the run had stored, but no defaults
	tokenizer *tokenizer.Tokenizer // the source's, if it has one
	sources   sources
	mapped    *archive.File // the checkpoint that the run went on from, if frozen matrices may lie in it
	fitter    *fitter
	fit       Fit
	header    archive.Header

	state    state
	sparsity float64
	batches  cursor
	epochs   epochCounter
	watch    stopwatch
	broken   error // what left the run between two steps, from where it cannot go on

	dir        *rundir.Dir // nil if nothing is saved, or not by this rank
	log        *rundir.Log
	background backgroundSave
	saved      int // the step of the newest checkpoint, or 0
	// hasOldModel is set while a new run shares its directory with the model of an earlier one.
	hasOldModel bool
}

// New fits a run into the device's memory and allocates it. If config.Dir has a checkpoint, the run
// goes on from there. If nothing fits, the error is a [*kernels.OutOfMemoryError]. The caller must
// close the result, and afterwards the device.
func New(device kernels.Device, model Model, source Source, config Config) (*Trainer, error) {
	t := &Trainer{device: device, source: source}
	t.ranks = &coordinator{world: config.world(), notice: t.notice}
	defer t.ranks.doing("preparing the run")()
	config, err := t.fillConfig(model, config)
	if err == nil {
		err = t.ranks.agree(t.configure(model, config))
	}
	if err == nil {
		err = t.ranks.abort(t.open(model))
	}
	if err != nil {
		return nil, errors.Join(err, t.Close())
	}
	return t, nil
}

// fillConfig fills in what the run in the first rank's directory has stored or, for a new run, what the model calls for.
func (t *Trainer) fillConfig(model Model, config Config) (Config, error) {
	var own *record
	var err error
	if t.ranks.leads() {
		own, err = readRecord(config.Dir)
	}
	stored, err := fromLeader(t.ranks, own, err)
	switch {
	case err != nil:
		return config, err
	case stored == nil:
		return config.ForModel(model), nil
	}
	return stored.stored().Fill(config), nil
}

// configure settles what needs neither the device nor the run's directory.
func (t *Trainer) configure(model Model, config Config) (err error) {
	if t.config, err = config.withDefaults(); err != nil {
		return err
	}
	if t.epochs, t.config.Steps, err = t.config.countFirstEpochs(t.source); err != nil {
		return err
	}
	t.given, t.config.Epochs = config, 0
	t.config.Warmup = cmp.Or(config.Warmup, min(defaultWarmup, LongestDefaultWarmup(t.config.Steps)))
	if text, ok := t.source.(interface{ Tokenizer() *tokenizer.Tokenizer }); ok && text.Tokenizer() != nil {
		t.tokenizer, t.header.Files = text.Tokenizer(), text.Tokenizer().Files()
	}
	t.header.Model, err = describe(model)
	if longest := t.source.Longest(); longest["source"] > 0 {
		t.header.Model.LongestTarget = longest["target"]
	}
	if text, ok := t.source.(interface{ Prefix() string }); ok {
		t.header.Model.Prefix = text.Prefix()
	}
	return err
}

// allocate starts the fastest programs that fit. When the device refuses memory that it seemed to have,
// as when another process has taken it, allocate plans again smaller.
func (t *Trainer) allocate(wanted split) error {
	f := t.fitter
	for {
		p, fit, err := f.search(wanted)
		if err != nil {
			return err
		}
		refused := new(kernels.OutOfMemoryError)
		if err = p.session.Start(); !errors.As(err, &refused) {
			t.programs, t.fit = p, fit
			return err
		}
		if err := f.lowerLimit(fit.Plan, refused); err != nil {
			return err
		}
		t.notice("the device refused a plan of %s, so a smaller one is being made", units.Bytes(fit.Total))
	}
}

func (t *Trainer) notice(format string, args ...any) {
	if t.config.OnNotice != nil && t.ranks.leads() {
		t.config.OnNotice(fmt.Sprintf(format, args...))
	}
}

// compareCopies is [coordinator.compareCopies] for the run as it stands.
func (t *Trainer) compareCopies(when string, own error) error {
	return t.ranks.compareCopies(when, t.session, t.state, own)
}

// Config returns the run's settings, with every default filled in and its length in steps, as far
// as that is known yet: see [Config.PlannedSteps].
func (t *Trainer) Config() Config { return t.config }

// Fit returns the run's memory plan.
func (t *Trainer) Fit() Fit { return t.fit }

// Session returns the model's weights, masks and gradients. A rank that runs out of memory in a step goes
// on with another session.
func (t *Trainer) Session() *nn.Session { return t.session }

// Sparsity measures the masks of the matrices that take part in pruning. [prune.Measure] counts the whole model.
func (t *Trainer) Sparsity() (prune.Report, error) { return t.pruner.Report() }

// Step returns how many updates the run has made.
func (t *Trainer) Step() int { return t.state.Step }

// Finished reports whether the run has made all its steps or has ended early.
func (t *Trainer) Finished() bool { return t.state.Step >= t.config.Steps || t.outOfPatience() }

// Close frees the run's memory and unlocks its directory. It saves nothing.
func (t *Trainer) Close() error {
	errs := []error{t.awaitSave()}
	if t.programs != nil {
		errs = append(errs, t.session.Close())
	}
	errs = append(errs, t.sources.Close())
	if t.mapped != nil {
		errs = append(errs, t.mapped.Close())
	}
	errs = append(errs, t.ranks.close())
	if t.log != nil {
		errs = append(errs, t.log.Close())
	}
	if t.dir != nil {
		errs = append(errs, t.dir.Close())
	}
	t.log, t.dir, t.broken = nil, nil, errors.New("the trainer has been closed")
	return errors.Join(errs...)
}
