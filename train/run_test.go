package train_test

import (
	"context"
	"io"
	"math"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorgonia.org/tensor"

	"github.com/espalier/espalier/cuda/sim"
	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/internal/testbed"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/nn"
	"github.com/espalier/espalier/nn/transformer"
	"github.com/espalier/espalier/prune"
	"github.com/espalier/espalier/train"
)

func TestMetricsHaveEveryKeyAndEveryPrune(t *testing.T) {
	j := newJob(t.TempDir())
	j.Steps = 22
	var steps []train.Progress
	var events int
	j.OnStep, j.OnPrune = func(p train.Progress) { steps = append(steps, p) }, func(prune.Event) { events++ }
	j.run(t, openCPU(t), 0)

	var logged, validated []any
	lines := metrics(t, j.Dir)
	for _, line := range lines {
		for _, key := range []string{"epoch", "loss", "nll_loss", "ppl", "wpb", "bsz", "lr", "gnorm", "device_bytes"} {
			assert.Greater(t, line[key], 0.0, key)
		}
		assert.Equal(t, lines[0]["device_bytes"], line["device_bytes"])
		logged = append(logged, line["step"])
		if line["valid_loss"] != nil {
			validated = append(validated, line["step"])
		}
		prunes, _ := line["prunes"].([]any)
		events -= len(prunes)
	}
	assert.Equal(t, []any{4.0, 8.0, 12.0, 16.0, 20.0, 22.0}, logged)
	assert.Equal(t, []any{8.0, 16.0, 22.0}, validated)
	assert.Zero(t, events)
	last := lines[len(lines)-1]
	assert.InDelta(t, 0.8, last["sparsity"], 1e-3)
	assert.Equal(t, 4.0, last["epoch"])
	assert.InEpsilon(t, 3e-3*math.Sqrt(5.0/22), last["lr"], 1e-12)

	require.Len(t, steps, 22)
	a, b := steps[20], steps[21]
	assert.InEpsilon(t, (a.Loss*float64(a.Tokens)+b.Loss*float64(b.Tokens))/float64(a.Tokens+b.Tokens), last["loss"], 1e-12)
}

func TestEpochsSetTheLength(t *testing.T) {
	j := newJob("")
	j.Steps, j.Epochs = 0, 3
	var last train.Progress
	j.OnStep = func(p train.Progress) { last = p }
	j.run(t, openCPU(t), 0)
	assert.Equal(t, [3]int{21, 21, 3}, [3]int{last.Step, last.Steps, last.Epoch})
}

func TestBadSettingsAreRefusedBeforeAnythingIsWritten(t *testing.T) {
	for want, spoil := range map[string]func(*job){
		"one of the two":         func(j *job) { j.Epochs = 2 },
		"steps is -3":            func(j *job) { j.Steps = -3 },
		"learning rate is NaN":   func(j *job) { j.Rate = math.NaN() },
		"over the limit":         func(j *job) { j.BatchTokens = 1 << 31 },
		"needs validation data":  func(j *job) { j.Valid, j.Patience = nil, 2 },
		"momentum is 1":          func(j *job) { j.Optimizer = nn.SGD{Momentum: 1} },
		"dropout is 1.5":         func(j *job) { j.model.Dropout = 1.5 },
		"cannot open the model":  func(j *job) { j.Init = j.Dir + "-absent" },
		"21":                     func(j *job) { j.Prune.Schedule = prune.Cubic{Final: 0.5, End: 21} },
		"clipping norm is -0.25": func(j *job) { j.Clip = -0.25 },
	} {
		j := newJob(filepath.Join(t.TempDir(), "run"))
		spoil(&j)
		_, err := j.open(openCPU(t))
		assert.ErrorContains(t, err, want)
		assert.True(t, fault.IsInput(err), err)
		assert.NoDirExists(t, j.Dir)
	}
}

// runPoisoned trains with a NaN among the weights for the steps at which poisoned is true.
func runPoisoned(t *testing.T, j job, poisoned func(step int) bool) (skipped []int, err error) {
	var trainer *train.Trainer
	j.LogEvery = 1
	j.OnStep = func(p train.Progress) {
		if p.Skipped {
			skipped = append(skipped, p.Step)
		}
		bias := make([]float32, j.model.Width)
		if poisoned(p.Step + 1) {
			bias[0] = float32(math.NaN())
		}
		s := trainer.Session()
		require.NoError(t, s.SetWeights(s.Parameters().Find("decoder_norm.bias"), tensor.New(tensor.WithBacking(bias))))
	}
	trainer, err = j.open(openCPU(t))
	require.NoError(t, err)
	defer func() { require.NoError(t, trainer.Close()) }()
	return skipped, trainer.Run(context.Background())
}

func TestASkippedUpdateIsCountedAndTheScheduleStillEnds(t *testing.T) {
	j := newJob(t.TempDir())
	skipped, err := runPoisoned(t, j, func(step int) bool { return step == 3 || step == 14 }) // 14 is the last prune
	require.NoError(t, err)
	assert.Equal(t, []int{3, 14}, skipped)
	lines := metrics(t, j.Dir)
	assert.Nil(t, lines[2]["loss"])
	assert.Equal(t, 2.0, lines[19]["skipped"])
	assert.Less(t, lines[19]["loss"], 5.0)
	assert.InDelta(t, 0.8, lines[19]["sparsity"], 1e-3)
}

func TestDivergenceStopsTheRunAndNamesTheLastGoodCheckpoint(t *testing.T) {
	j := newJob(t.TempDir())
	j.Steps, j.Keep, j.Valid = 100, 1, nil
	skipped, err := runPoisoned(t, j, func(step int) bool { return step >= 13 })
	assert.ErrorIs(t, err, train.ErrDiverged)
	assert.ErrorContains(t, err, "the last good checkpoint is "+checkpointOf(j.Dir, 10))
	assert.FileExists(t, checkpointOf(j.Dir, 10))
	assert.Len(t, skipped, 20)
}

func TestEarlyStoppingWaitsForTheTargetSparsity(t *testing.T) {
	j := newJob(t.TempDir())
	// At this rate no weight moves, so no validation is better than the one before.
	j.Steps, j.Rate, j.ValidEvery, j.Patience, j.Keep = 200, 1e-30, 2, 3, 1
	j.Prune.Schedule = prune.Cubic{Final: 0.8, Begin: 20, End: 40, Every: 10}
	assert.Contains(t, j.run(t, openCPU(t), 0), "ending early at step 46, as validation has not improved since step 40")
	lines := metrics(t, j.Dir)
	assert.InDelta(t, 0.8, lines[len(lines)-1]["sparsity"], 1e-3)
	kept, err := filepath.Glob(filepath.Join(j.Dir, "checkpoints", "*"))
	require.NoError(t, err)
	assert.Equal(t, []string{checkpointOf(j.Dir, 40), checkpointOf(j.Dir, 46)}, kept, "the best and the last")
	assert.Contains(t, j.run(t, openCPU(t), 0), "finished already, at step 46; give it more patience")
	j.Patience++
	assert.Contains(t, j.run(t, openCPU(t), 0), "ending early at step 48")
}

func TestARunThatEndsAmongSkippedUpdatesSaysSo(t *testing.T) {
	j := newJob("")
	j.Steps, j.Rate, j.Prune = 6, 1e39, prune.Config{}
	assert.Contains(t, j.run(t, openCPU(t), 0), "the last 5 updates were all skipped")
}

// spoiled is a source whose batch at one index of one epoch goes through spoil.
type spoiled struct {
	train.Source
	epoch, index int
	spoil        func([]nn.Example) error
}

func (s spoiled) Epoch(seed uint64, epoch, batchTokens int) (int, func(int) ([]nn.Example, error)) {
	count, batch := s.Source.Epoch(seed, epoch, batchTokens)
	return count, func(index int) ([]nn.Example, error) {
		examples, err := batch(index)
		if epoch == s.epoch && index == s.index {
			err = s.spoil(examples)
		}
		return examples, err
	}
}

func TestABadBatchCostsNoStep(t *testing.T) {
	dev, whole := openCPU(t), newJob(t.TempDir())
	whole.run(t, dev, 0)
	unreadable := func([]nn.Example) error { return io.ErrUnexpectedEOF }
	refused := func(batch []nn.Example) error { batch[0].Tokens["target"][0] = vocab; return nil }
	for _, c := range []struct {
		spoil func(*job)
		saved int
	}{
		{func(j *job) { j.source = spoiled{j.source, 1, 0, unreadable} }, 7},
		{func(j *job) { j.source = spoiled{j.source, 1, 2, refused} }, 9},
		{func(j *job) { j.Valid = spoiled{j.Valid, 0, 1, refused} }, 8},
	} {
		j := newJob(t.TempDir())
		bad := j
		c.spoil(&bad)
		trainer, err := bad.open(dev)
		require.NoError(t, err)
		assert.ErrorContains(t, trainer.Run(t.Context()), "the last good checkpoint is "+checkpointOf(j.Dir, c.saved))
		require.NoError(t, trainer.Close())
		j.run(t, dev, 0)
		assert.Equal(t, read(t, whole.Dir, "model.safetensors"), read(t, j.Dir, "model.safetensors"))
	}
}

func TestABaseStepIsOneGraphLaunchAndNoBlockingCopy(t *testing.T) {
	sim.Dry(t)
	j := newJob("")
	j.model, j.source, j.Valid = transformer.Base(32768), pairs{"training", 50}, nil
	j.Steps, j.BatchTokens, j.LogEvery, j.SaveEvery, j.Prune.Schedule = 8, 8192, 100, 100, prune.OneShot{Final: 0.9}
	var counters []sim.Counters
	j.OnStep = func(train.Progress) { counters = append(counters, sim.ReadCounters(t)) }
	j.run(t, testbed.Open(t, "cuda:0", kernels.BF16), 0)

	const steps = 4
	before, after := counters[1], counters[1+steps]
	assert.EqualValues(t, steps, after.GraphLaunches-before.GraphLaunches)
	assert.Equal(t, before.Launches, after.Launches)
	assert.Equal(t, before.BlockingCopies, after.BlockingCopies)
	assert.Equal(t, before.Allocations, after.Allocations)
	t.Logf("a step has %d kernels, and copies %d bytes", (after.Kernels-before.Kernels)/steps, (after.CopiedBytes-before.CopiedBytes)/steps)
}
