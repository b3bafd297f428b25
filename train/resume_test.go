package train_test

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/internal/testbed"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/nn"
	"github.com/espalier/espalier/nn/transformer"
	"github.com/espalier/espalier/prune"
	"github.com/espalier/espalier/train"
	"github.com/espalier/espalier/train/checkpoint"
)

func TestAResumedRunIsTheSameRun(t *testing.T) {
	testbed.OnEach(t, kernels.AutoPrecision, func(t *testing.T, dev kernels.Device) {
		whole, broken := newJob(t.TempDir()), newJob(t.TempDir())
		whole.run(t, dev, 0)
		broken.run(t, dev, 6)
		assert.Contains(t, broken.run(t, dev, 0), "resuming after step 7")
		requireSameRun(t, whole.Dir, broken.Dir)
	})
}

func TestEveryKindOfPruningResumes(t *testing.T) {
	dev := openCPU(t)
	for name, config := range map[string]prune.Config{
		"lottery":  {Schedule: prune.Lottery{Final: 0.6, Rounds: 2, Length: 7, RewindTo: 2}},
		"saliency": {Criterion: prune.Saliency, Schedule: prune.Linear{Final: 0.5, Every: 2}},
		"random":   {Criterion: prune.Random, Schedule: prune.Geometric{Share: 0.1, Every: 2}},
		"rigl":     {Schedule: prune.OneShot{Final: 0.7}, Regrowth: prune.Regrowth{Growth: prune.RigL, Every: 3}},
		"set":      {Schedule: prune.OneShot{Final: 0.7}, Regrowth: prune.Regrowth{Growth: prune.SET, Every: 3}},
	} {
		t.Run(name, func(t *testing.T) {
			whole, broken := newJob(t.TempDir()), newJob(t.TempDir())
			whole.Prune, broken.Prune = config, config
			whole.run(t, dev, 0)
			for _, stop := range []int{1, 4, 9, 13, 0} {
				broken.run(t, dev, stop)
			}
			requireSameRun(t, whole.Dir, broken.Dir)
		})
	}
}

func TestSavingDoesNotDisturbARun(t *testing.T) {
	always, never := newJob(t.TempDir()), newJob(t.TempDir())
	always.SaveEvery, never.SaveEvery = 1, 1000
	always.run(t, openCPU(t), 0)
	never.run(t, openCPU(t), 0)
	requireSameRun(t, always.Dir, never.Dir)
}

func TestMoreStepsExtendARunAndKeepItsSchedule(t *testing.T) {
	dev, extended, planned := openCPU(t), newJob(t.TempDir()), newJob(t.TempDir())
	extended.Prune.Schedule = prune.Cubic{Final: 0.8, Every: 3}
	extended.run(t, dev, 0)
	assert.Contains(t, extended.run(t, dev, 0), "finished already, at step 20")
	extended.Steps, planned.Steps = 40, 40
	extended.run(t, dev, 0)
	planned.Prune.Schedule = prune.Cubic{Final: 0.8, Begin: 4, End: 18, Every: 3}
	planned.run(t, dev, 0)
	assert.Equal(t, read(t, planned.Dir, "model.safetensors"), read(t, extended.Dir, "model.safetensors"))
}

func TestChangedSettingsAreRefusedByName(t *testing.T) {
	dev, first := openCPU(t), newJob(t.TempDir())
	first.run(t, dev, 6)
	log := read(t, first.Dir, "metrics.jsonl")
	for want, change := range map[string]func(*job){
		"model hidden: was 16, now 24":          func(j *job) { j.model.Hidden = 24 },
		"model dropout: was 0.1, now 0":         func(j *job) { j.model.Dropout = 0 },
		"corpus: was training, now other":       func(j *job) { j.source = pairs{"other", 9} },
		"seed: was 1, now 2":                    func(j *job) { j.Seed = 2 },
		"optimizer: was AdamW, now SGD":         func(j *job) { j.Optimizer = nn.SGD{} },
		"optimizer WeightDecay: was 0, now 0.1": func(j *job) { j.Optimizer = nn.AdamW{WeightDecay: 0.1} },
		"batch tokens: was 40, now 50":          func(j *job) { j.BatchTokens = 50 },
		"pruning scope: was global, now module": func(j *job) { j.Prune.Scope = prune.Module },
		"cannot be cut to 10 steps":             func(j *job) { j.Steps = 10 },
	} {
		j := first
		change(&j)
		_, err := j.open(dev)
		assert.ErrorContains(t, err, want)
		assert.True(t, fault.IsInput(err))
	}
	assert.Equal(t, log, read(t, first.Dir, "metrics.jsonl"))
}

func TestADamagedCheckpointFallsBackToTheOneBefore(t *testing.T) {
	dev, whole := openCPU(t), newJob(t.TempDir())
	whole.run(t, dev, 0)
	for name, damage := range map[string]func([]byte) []byte{
		"a bit in a tensor": func(b []byte) []byte { b[len(b)/2] ^= 1; return b },
		"the state":         func(b []byte) []byte { return bytes.Replace(b, []byte(`horizon\":20`), []byte(`horizon\":21`), 1) },
		"the version":       func(b []byte) []byte { return bytes.Replace(b, []byte(`version":"2"`), []byte(`version":"9"`), 1) },
		"cut short":         func(b []byte) []byte { return b[:len(b)-9] },
		"empty":             func([]byte) []byte { return nil },
	} {
		t.Run(name, func(t *testing.T) {
			j := newJob(t.TempDir())
			j.run(t, dev, 15)
			newest := checkpointOf(j.Dir, 15)
			require.NoError(t, os.WriteFile(newest, damage(read(t, newest)), 0o600))

			model, err := checkpoint.OpenModel(j.Dir)
			require.NoError(t, err)
			assert.Equal(t, 10, model.Step)
			assert.Len(t, model.Warnings, 1)
			require.NoError(t, model.Close())

			assert.Contains(t, j.run(t, dev, 0), "goes back to step 10")
			assert.FileExists(t, newest+".damaged")
			requireSameRun(t, whole.Dir, j.Dir)
		})
	}
}

func TestARunNeverStartsAfreshOverAnother(t *testing.T) {
	dev, j := openCPU(t), newJob(t.TempDir())
	j.Keep, j.Valid = 1, nil
	j.run(t, dev, 0)
	require.NoError(t, os.Truncate(checkpointOf(j.Dir, 20), 100))
	_, err := j.open(dev)
	assert.ErrorContains(t, err, "no checkpoint in "+j.Dir+" can be read")
	require.NoError(t, os.Remove(checkpointOf(j.Dir, 20)))
	_, err = j.open(dev)
	assert.ErrorContains(t, err, "a new run would overwrite it")
}

func TestOverwritingLeavesNothingOfTheOldModel(t *testing.T) {
	dev, old, fresh := openCPU(t), newJob(t.TempDir()), newJob(t.TempDir())
	old.run(t, dev, 0)
	require.NoError(t, os.RemoveAll(filepath.Join(old.Dir, "checkpoints")))
	old.Seed, fresh.Seed, old.Overwrite = 2, 2, true
	old.run(t, dev, 5)
	model, err := checkpoint.OpenModel(old.Dir)
	require.NoError(t, err)
	assert.Equal(t, 5, model.Step)
	require.NoError(t, model.Close())
	old.run(t, dev, 0)
	fresh.run(t, dev, 0)
	requireSameRun(t, fresh.Dir, old.Dir)
}

func TestADirectoryHasOneWriter(t *testing.T) {
	j := newJob(t.TempDir())
	first, err := j.open(openCPU(t))
	require.NoError(t, err)
	_, err = j.open(openCPU(t))
	assert.ErrorContains(t, err, "another run is writing to")
	require.NoError(t, first.Close())
	j.run(t, openCPU(t), 0)
}

func TestAFullDiskKeepsTheOldCheckpoint(t *testing.T) {
	// The limit on file size holds for a whole process, and would also hit the log that `go test` has this one keep.
	const inChild = "ESPALIER_TEST_FULL_DISK"
	if os.Getenv(inChild) != "" {
		testbed.OnEach(t, kernels.AutoPrecision, fillTheDisk)
		return
	}
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), inChild+"=1")
	output, err := child.CombinedOutput()
	require.NoError(t, err, "%s", output)
	assert.Contains(t, string(output), "--- PASS: "+t.Name()+"/cpu")
}

func fillTheDisk(t *testing.T, dev kernels.Device) {
	whole, j := newJob(t.TempDir()), newJob(t.TempDir())
	whole.run(t, dev, 0)
	j.Keep = 1
	j.run(t, dev, 5)
	trainer, err := j.open(dev)
	require.NoError(t, err)

	// A limit on file size fails a write part of the way through, as a full disk does.
	var limit syscall.Rlimit
	require.NoError(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &limit))
	half := uint64(len(read(t, checkpointOf(j.Dir, 5))) / 2)
	require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: half, Max: limit.Max}))
	err = trainer.Run(t.Context())
	require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &limit))

	assert.ErrorIs(t, err, syscall.EFBIG)
	assert.ErrorContains(t, err, "the last good checkpoint is "+checkpointOf(j.Dir, 5))
	left, err := filepath.Glob(filepath.Join(j.Dir, "[^t]*", "*")) // all folders but tensorboard
	require.NoError(t, err)
	assert.Equal(t, []string{checkpointOf(j.Dir, 5)}, left)
	require.NoError(t, trainer.Close())
	j.run(t, dev, 0)
	requireSameRun(t, whole.Dir, j.Dir)
}

func TestInitTakesWeightsAndMasks(t *testing.T) {
	dev, first, second := openCPU(t), newJob(t.TempDir()), newJob(t.TempDir())
	first.run(t, dev, 0)
	second.Init, second.Prune, second.Seed = first.Dir, prune.Config{}, 7
	trainer, err := second.open(dev)
	require.NoError(t, err)
	defer func() { require.NoError(t, trainer.Close()) }()
	saved, err := checkpoint.OpenModel(first.Dir)
	require.NoError(t, err)
	defer func() { require.NoError(t, saved.Close()) }()
	for name, got := range testbed.Collect(t, trainer.Session(), trainer.Session().Weights) {
		want, err := saved.Weights.Float32s(name)
		require.NoError(t, err)
		require.Equal(t, want, got, name)
	}
	require.NoError(t, trainer.Run(t.Context()))
	assert.InDelta(t, 0.8, metrics(t, second.Dir)[4]["sparsity"], 1e-3)
	assert.True(t, strings.HasSuffix(saved.Path, "model.safetensors"))
}

func TestInitSaysWhenItDoesLessThanItSeems(t *testing.T) {
	dev, first, second := openCPU(t), newJob(t.TempDir()), newJob(t.TempDir())
	first.Steps, first.model.Layers = 2, 2
	first.Prune, second.Prune = prune.Config{}, prune.Config{}
	first.run(t, dev, 0)
	second.Steps, second.Init, second.model.Heads = 2, first.Dir, 4
	assert.Contains(t, second.run(t, dev, 0), "(model heads: was 2, now 4; model layers: was 2, now 1)")
	assert.Contains(t, second.run(t, dev, 0), "the weights of "+first.Dir+" are not read")
}

func TestASoundModelOutranksDamagedAndOlderCheckpoints(t *testing.T) {
	for _, keep := range []int{1, 9} {
		dev, j := openCPU(t), newJob(t.TempDir())
		j.Steps, j.Keep, j.Valid, j.Prune = 6, keep, nil, prune.Config{}
		j.run(t, dev, 0)
		j.Steps = 20
		j.run(t, dev, 10)
		require.NoError(t, os.Truncate(checkpointOf(j.Dir, 10), 100))
		require.NoError(t, os.RemoveAll(checkpointOf(j.Dir, 6)))
		model, err := checkpoint.OpenModel(j.Dir)
		require.NoError(t, err)
		assert.Equal(t, 6, model.Step)
		assert.Len(t, model.Warnings, 1)
		require.NoError(t, model.Close())
	}
}

func TestANameThatACheckpointCannotHoldIsRefusedAtTheStart(t *testing.T) {
	dev, j := openCPU(t), newJob("")
	for _, name := range []string{"checksum", "__metadata__", "mask/a", "mean/a", "variance/a", "state/counters"} {
		model := transformer.New(j.model)
		model.Parameters().Vector(name, 1, nn.Constant(0))
		_, err := train.New(dev, model, j.source, j.Config)
		assert.ErrorContains(t, err, "rename it", name)
	}
}
