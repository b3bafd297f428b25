package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheDefaultRunLearnsItsTaskAtEightyPercent(t *testing.T) {
	var out strings.Builder
	require.NoError(t, run(t.Context(), &out, []string{"-device", "cpu"}))
	assert.Regexp(t, `step 600: loss \S+ sparsity 0.800`, out.String())
	var score float64
	_, last, _ := strings.Cut(out.String(), "BLEU")
	_, err := fmt.Sscan(last, &score)
	require.NoError(t, err, out.String())
	assert.Greater(t, score, 95.0, out.String())
}

// An interrupter ends a run when it reports a step.
type interrupter struct {
	at        string
	interrupt func()
}

func (i interrupter) Write(line []byte) (int, error) {
	if strings.HasPrefix(string(line), i.at) {
		i.interrupt()
	}
	return len(line), nil
}

func TestARunOnFilesResumesAndBranchesToTheSameModel(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("XDG_CACHE_HOME", dir)
	files, err := generate(dir, "few", 20)
	require.NoError(t, err)
	train := func(ctx context.Context, out io.Writer, name string, more ...string) error {
		return run(ctx, out, append([]string{
			"-src", files.source, "-tgt", files.target, "-test-src", files.source, "-test-tgt", files.target,
			"-device", "cpu", "-width", "16", "-steps", "20", "-out", filepath.Join(dir, name),
		}, more...))
	}
	read := func(path ...string) []byte {
		data, err := os.ReadFile(filepath.Join(dir, filepath.Join(path...)))
		require.NoError(t, err)
		return data
	}
	require.NoError(t, train(t.Context(), io.Discard, "whole"))
	assert.Equal(t, 20, strings.Count(string(read("whole", "translations.txt")), "\n"))

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	require.ErrorIs(t, train(ctx, interrupter{"step 10:", cancel}, "resumed"), context.Canceled)
	var out strings.Builder
	require.NoError(t, train(t.Context(), &out, "resumed"))
	assert.NotContains(t, out.String(), "step 10:")

	require.NoError(t, train(t.Context(), io.Discard, "dense", "-sparsity", "0"))
	trunk, err := filepath.Glob(filepath.Join(dir, "dense", "checkpoints", "*06.*"))
	require.NoError(t, err)
	require.Len(t, trunk, 1)
	require.NoError(t, train(t.Context(), io.Discard, "branched", "-branch", trunk[0]))
	for _, name := range []string{"resumed", "branched"} {
		assert.Equal(t, read("whole", "model.safetensors"), read(name, "model.safetensors"), name)
	}
}

func TestMistakesAreRefusedBeforeTraining(t *testing.T) {
	dir := t.TempDir()
	two, err := generate(dir, "two", 2)
	require.NoError(t, err)
	three, err := generate(dir, "three", 3)
	require.NoError(t, err)
	for want, arguments := range map[string][]string{
		"both -src and -tgt":      {"-src", two.source},
		"both -test-src and":      {"-test-tgt", two.target},
		"nothing would come":      {"-src", two.source, "-tgt", two.target},
		"has 2 lines and":         {"-test-src", two.source, "-test-tgt", three.target},
		"absent.en":               {"-test-src", filepath.Join(dir, "absent.en"), "-test-tgt", two.target},
		`"train" is no flag`:      {"train"},
		"width 7 and 2 layers":    {"-width", "7"},
		"width 64 and -1 layers":  {"-layers", "-1"},
		"-beam is 0":              {"-beam", "0"},
		"dropout rate 1.5":        {"-dropout", "1.5"},
		"the learning rate is -1": {"-lr", "-1"},
	} {
		var out strings.Builder
		require.ErrorContains(t, run(t.Context(), &out, append([]string{"-device", "cpu"}, arguments...)), want)
		assert.NotContains(t, out.String(), "step")
	}
}
