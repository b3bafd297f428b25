package train_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/espalier/espalier/internal/element"
	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/nn"
	"github.com/espalier/espalier/nn/transformer"
	"github.com/espalier/espalier/prune"
	"github.com/espalier/espalier/train"
	"github.com/espalier/espalier/train/dist"
	"github.com/espalier/espalier/train/dist/ranks"
)

// A scene is a run of several ranks, in a form that can be sent to other processes.
type scene struct {
	Ranks           int
	Dir             string
	Method          string // a key of methods
	Teacher, Branch string
	Device          string        // by default the CPU
	Timeout         time.Duration // by default long
	StopAt          int           // the step after which the last rank's context ends
	Mishap          string        // a key of mishaps
	Victim          int           // the rank that has it
	Elsewhere       string        // the mishap of the other ranks
}

// A part is what became of one rank.
type part struct {
	Err            string
	Input, Memory  bool // the kind of the error
	Cancelled      bool
	Step           int
	Skipped        []int
	Notices        string
	MicroBatches   int
	Held           int64 // the bytes of its weights, gradients and moments
	Planned, Peak  int64 // of all its memory
	Masks, Weights uint64
}

var methods = map[string]func(*job){
	"":      func(*job) {},
	"dense": func(j *job) { j.Prune = prune.Config{} },
	"late":  func(j *job) { j.Prune.Schedule = prune.Cubic{Final: 0.8, Begin: 6, End: 14, Every: 3} },
	"saliency": func(j *job) {
		j.Prune = prune.Config{Criterion: prune.Saliency, Schedule: prune.Linear{Final: 0.5, Every: 4}}
	},
	"l0": func(j *job) { j.Prune.Criterion = prune.L0 },
	"rigl": func(j *job) {
		j.Prune = prune.Config{Schedule: prune.OneShot{Final: 0.5}, Regrowth: prune.Regrowth{Growth: prune.RigL, Every: 4}}
	},
	"lottery": func(j *job) {
		j.Prune = prune.Config{Schedule: prune.Lottery{Final: 0.6, Rounds: 2, Length: 7, RewindTo: 2}}
	},
	"adamw": func(j *job) {
		// So large an epsilon keeps rounding from deciding a step.
		j.model.Width, j.model.Hidden, j.Optimizer, j.Rate = 64, 64, nn.AdamW{Epsilon: 1e-3}, 1e-3
	},
	"empty shards": func(j *job) { j.BatchTokens = 6 },
	"pipelined":    func(j *job) { j.BatchTokens, j.LogEvery, j.Prune = 200, 4, prune.Config{} },
	"pipelined and pruned": func(j *job) {
		j.BatchTokens, j.LogEvery, j.Prune.Schedule = 200, 4, prune.OneShot{Final: 0.5}
	},
	"large batch": func(j *job) { j.BatchTokens = 200 },
}

// An actor is one rank of a scene.
type actor struct {
	job
	device  kernels.Device
	trainer *train.Trainer
	after   func() error // the step mishapStep
}

const mishapStep = 6

// mishaps befall one rank.
var mishaps = map[string]func(a *actor, s scene) error{
	"little memory": func(a *actor, _ scene) error {
		fit, err := train.Plan(a.device, transformer.New(a.model), a.source, a.Config)
		a.MemoryLimit = fit.Total - 1
		return err
	},
	"no memory": func(a *actor, _ scene) error { a.MemoryLimit = 1; return nil },
	"memory runs out": func(a *actor, _ scene) error {
		failing := &failing{Device: a.device}
		a.device = failing
		a.after = func() error {
			failing.in, failing.err = 3, &kernels.OutOfMemoryError{Need: 2, Limit: 1 << 40}
			return nil
		}
		return nil
	},
	"fault in the backward pass": func(a *actor, _ scene) error {
		failing := &failing{Device: a.device}
		a.device, a.after = failing, func() error { failing.in, failing.err = 3, errors.New("the chip is on fire"); return nil }
		return nil
	},
	"NaN": func(a *actor, _ scene) error {
		a.after = func() error {
			return a.overwrite(func(p kernels.Parameter) kernels.Tensor { return p.Grad }, math.NaN())
		}
		return nil
	},
	"flipped weight": func(a *actor, _ scene) error {
		a.after = func() error { return a.overwrite(func(p kernels.Parameter) kernels.Tensor { return p.Values }, 0.25) }
		return nil
	},
	"weight flipped in a prune": func(a *actor, _ scene) error {
		watched := &beforeChecksum{Device: a.device, act: func() error { return nil }}
		a.device, a.after = watched, func() error {
			watched.act = func() error { return a.overwrite(func(p kernels.Parameter) kernels.Tensor { return p.Values }, 0.25) }
			return nil
		}
		return nil
	},
	"bad batch": func(a *actor, _ scene) error {
		a.source = spoiled{a.source, 1, 1, func([]nn.Example) error { return errors.New("the disk is gone") }}
		return nil
	},
	"bad next batch": func(a *actor, _ scene) error {
		var gone error // not yet, since planning reads the first epoch
		a.source = spoiled{a.source, 0, mishapStep, func([]nn.Example) error { return gone }}
		a.after = func() error { gone = errors.New("the disk is gone"); return nil }
		return nil
	},
	"other batch": func(a *actor, _ scene) error {
		a.source = spoiled{a.source, 1, 1, func(batch []nn.Example) error { batch[0] = batch[1]; return nil }}
		return nil
	},
	"other seed": func(a *actor, _ scene) error { a.Seed, a.SaveEvery = 2, 6; return nil },
	"other data": func(a *actor, _ scene) error { a.source = pairs{"other", 9}; return nil },
	"other directory": func(a *actor, s scene) error {
		a.Dir = filepath.Join(s.Dir, "elsewhere")
		return nil
	},
	"stuck": func(a *actor, _ scene) error {
		// No sleep would do: the ranks' clocks run slow on a crowded machine.
		a.after = func() error { <-(*ranks.World)(a.World).Failed(); return nil }
		return nil
	},
	"slow scorer": func(a *actor, s scene) error {
		a.Scorers["one"] = func(*nn.Session, nn.Capacity) (func() (float64, error), error) {
			sleep := sync.OnceFunc(func() { time.Sleep(2 * s.Timeout) })
			return func() (float64, error) { sleep(); return 1, nil }, nil
		}
		return nil
	},
	"full disk": func(a *actor, s scene) error {
		a.after = func() error { return os.MkdirAll(filepath.Join(checkpointOf(s.Dir, 8), "in the way"), 0o700) }
		return nil
	},
	"panic": func(a *actor, _ scene) error {
		a.after = func() error { panic("a bug") }
		return nil
	},
}

func (a *actor) overwrite(which func(kernels.Parameter) kernels.Tensor, value float64) error {
	s := a.trainer.Session()
	t := which(s.State(s.Parameters().Find("decoder_norm.bias")))
	return t.Buffer.Write(t.Offset, element.Bytes([]float32{float32(value)}))
}

// failing is a device on which one run of a program fails, once it is armed.
type failing struct {
	kernels.Device
	in  int // runs
	err error
}

type failingProgram struct {
	kernels.Program
	device *failing
}

func (f *failing) Compile(ops []kernels.Op, scratch kernels.Tensor) (kernels.Program, error) {
	program, err := f.Device.Compile(ops, scratch)
	return failingProgram{program, f}, err
}

func (p failingProgram) Run() error {
	if p.device.in--; p.device.in == 0 {
		return p.device.err
	}
	return p.Program.Run()
}

// beforeChecksum is a device that acts before each checksum.
type beforeChecksum struct {
	kernels.Device
	act func() error
}

type checksumProgram struct {
	kernels.Program
	device *beforeChecksum
}

func (d *beforeChecksum) Compile(ops []kernels.Op, scratch kernels.Tensor) (kernels.Program, error) {
	program, err := d.Device.Compile(ops, scratch)
	if _, is := ops[0].(*kernels.Checksum); is {
		return checksumProgram{program, d}, err
	}
	return program, err
}

func (p checksumProgram) Run() error { return errors.Join(p.device.act(), p.Program.Run()) }

// play makes one rank's part, and closes its world.
func (s scene) play(world *dist.World) (p part) {
	err := errors.Join(s.train(world, &p), world.Close())
	if err != nil {
		p.Err, p.Input, p.Memory = err.Error(), fault.IsInput(err), errors.As(err, new(*kernels.OutOfMemoryError))
		p.Cancelled = errors.Is(err, context.Canceled)
	}
	return p
}

func (s scene) train(world *dist.World, p *part) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("recovered from %v", cause)
		}
	}()
	a := &actor{job: newJob(s.Dir)}
	if a.device, err = openFor(world, s.Device); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, a.device.Close()) }()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()

	// AdamW would blow up the rounding in gradients that should be zero, such as a key's bias has.
	a.Optimizer, a.Rate = nn.SGD{Momentum: 0.5}, 0.1
	a.World, a.Branch, a.LogEvery = world, s.Branch, 1
	if methods[s.Method](&a.job); s.Teacher != "" {
		a.Teacher = train.Teacher{Model: transformer.New(a.model), Path: s.Teacher}
	}
	a.Scorers = map[string]train.Scorer{"one": func(*nn.Session, nn.Capacity) (func() (float64, error), error) {
		return func() (float64, error) { return float64(1 + world.Rank()), nil }, nil
	}}
	var mishap error
	a.OnNotice = func(text string) { p.Notices += text + "\n" }
	a.OnStep = func(step train.Progress) {
		if step.Skipped {
			p.Skipped = append(p.Skipped, step.Step)
		}
		if step.Step == mishapStep && a.after != nil {
			mishap = a.after()
		}
		if step.Step == s.StopAt && world.Rank() == world.Size()-1 {
			cancel()
		}
	}
	own := s.Elsewhere
	if world.Rank() == s.Victim {
		own = s.Mishap
	}
	if own != "" {
		if err := mishaps[own](a, s); err != nil {
			return err
		}
	}
	if a.trainer, err = a.open(a.device); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, a.trainer.Close()) }()
	err = a.trainer.Run(ctx)
	if p.Step, p.MicroBatches = a.trainer.Step(), a.trainer.Fit().MicroBatches; err == nil {
		p.Masks, p.Weights, err = a.trainer.Session().Checksum()
	}
	return errors.Join(err, mishap, p.measureMemory(a))
}

func (p *part) measureMemory(a *actor) error {
	fit := a.trainer.Fit()
	for _, line := range fit.Parts {
		if line.Name == "weights" || line.Name == "gradients" || line.Name == "optimizer state" {
			p.Held += line.Bytes
		}
	}
	memory, err := a.device.Memory()
	p.Planned, p.Peak = fit.Device, memory.Peak
	return err
}

// A stage plays scenes.
type stage func(*testing.T, scene) []part

// stages has mpirun too, in a build with the tag mpi.
var stages = map[string]stage{"goroutines": goroutines}

// asRank plays a scene if this process was started to, and then does not return.
var asRank = func() {}

func goroutines(t *testing.T, s scene) []part {
	worlds, err := dist.Local(s.Ranks, dist.Options{Timeout: s.Timeout})
	require.NoError(t, err)
	parts := make([]part, s.Ranks)
	var all sync.WaitGroup
	for rank, world := range worlds {
		all.Go(func() { parts[rank] = s.play(world) })
	}
	all.Wait()
	return parts
}

func onEachStage(t *testing.T, test func(*testing.T, stage)) {
	t.Parallel()
	for name, stage := range stages {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, stage)
		})
	}
}
