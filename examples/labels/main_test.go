package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/espalier/espalier/train/checkpoint"
)

func TestTheDefaultRunLearnsItsTaskAndAttendsToTheSigns(t *testing.T) {
	var out strings.Builder
	dir := t.TempDir()
	require.NoError(t, run(t.Context(), &out, []string{"-device", "cpu", "-out", dir}))
	assert.Contains(t, out.String(), "pruned to 0.800")
	var micro, macro float64
	_, err := fmt.Sscanf(out.String()[strings.LastIndex(out.String(), "micro F1"):], "micro F1 %f, macro F1 %f", &micro, &macro)
	require.NoError(t, err, out.String())
	assert.Greater(t, min(micro, macro), 0.95, out.String())

	shown := regexp.MustCompile(`"fault(\d+)" with probability (?:1|0\.[5-9])\S*: \S+ "([^"]*)"`).FindAllStringSubmatch(out.String(), -1)
	require.NotEmpty(t, shown, out.String())
	for _, match := range shown {
		assert.Contains(t, strings.Fields(match[2]), "sign"+match[1])
	}
	text, err := os.ReadFile(filepath.Join(dir, "attention.jsonl"))
	require.NoError(t, err)
	require.Equal(t, 3, strings.Count(string(text), "\n"))
	for line := range strings.Lines(string(text)) {
		var e explanation
		require.NoError(t, json.Unmarshal([]byte(line), &e))
		assert.Len(t, e.Labels[0].Weights, len(e.Words))
	}
}

// A stopper ends a run at its first prune.
type stopper struct{ stop func() }

func (s stopper) Write(line []byte) (int, error) {
	if strings.HasPrefix(string(line), "pruned") {
		s.stop()
	}
	return len(line), nil
}

func TestARunOnFilesResumesAndKeepsFrozenVectors(t *testing.T) {
	dir := t.TempDir()
	f, err := task{words: 30, width: 8, labels: 3, train: 40, valid: 5, length: 10, longest: 50, mentions: 2}.generate(dir)
	require.NoError(t, err)
	train := func(ctx context.Context, out io.Writer, name string, more ...string) error {
		return run(ctx, out, append([]string{
			"-train", f.train, "-valid", f.valid, "-vectors", f.vectors,
			"-device", "cpu", "-filters", "16", "-steps", "20", "-out", filepath.Join(dir, name),
		}, more...))
	}
	weights := func(name, parameter string) []float32 {
		model, err := checkpoint.OpenModel(filepath.Join(dir, name))
		require.NoError(t, err)
		values, err := model.Weights.Float32s(parameter)
		require.NoError(t, err)
		require.NoError(t, model.Close())
		return values
	}
	require.NoError(t, train(t.Context(), io.Discard, "whole"))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	require.ErrorIs(t, train(ctx, stopper{cancel}, "resumed"), context.Canceled)
	var out strings.Builder
	require.NoError(t, train(t.Context(), &out, "resumed", "-test", saved(t, "has sign1\n")))
	assert.NotContains(t, out.String(), "step 2:")
	assert.Contains(t, out.String(), "no F1")
	for _, parameter := range []string{"embed.weight", "attention.queries.weight"} {
		assert.Equal(t, weights("whole", parameter), weights("resumed", parameter))
	}

	v, err := readVectors(f.vectors)
	require.NoError(t, err)
	require.NoError(t, train(t.Context(), io.Discard, "frozen", "-freeze"))
	assert.Equal(t, v.values, weights("frozen", "embed.weight"))
	assert.NotEqual(t, v.values, weights("whole", "embed.weight"))
	assert.ErrorContains(t, train(t.Context(), io.Discard, "frozen"), "frozen: was true, now false")
	require.NoError(t, train(t.Context(), io.Discard, "random", "-vectors", ""))
}

func TestF1(t *testing.T) {
	scores := tally{}
	scores.add([]string{"a", "b"}, []string{"a"})
	scores.add([]string{"a"}, []string{"a", "c"})
	scores.add([]string{"b"}, []string{"b", "a"})
	assert.InDelta(t, 6.0/9, scores.micro(), 1e-9)
	assert.InDelta(t, (0.8+2.0/3+0)/3, scores.macro(), 1e-9)
	assert.Zero(t, tally{}.micro()+tally{}.macro())
}

func TestMistakesAreRefusedBeforeTraining(t *testing.T) {
	good := saved(t, "__label__a one\n")
	own := []string{"-train", good, "-valid", good}
	for want, arguments := range map[string][]string{
		"both -train and -valid":        {"-train", good},
		"has its own vectors":           {"-vectors", good},
		`-generate is "huge"`:           {"-generate", "huge"},
		`"train" is no flag`:            {"train"},
		"-steps is 5":                   {"-steps", "5"},
		"-memory is -1":                 {"-memory", "-1"},
		"has no labels":                 {"-train", saved(t, "a,one\n"), "-valid", good},
		"has no documents":              {"-train", good, "-valid", saved(t, "\n")},
		"line 2: __label__ has no name": {"-train", saved(t, "\n__label__ a\n"), "-valid", good},
		"line 1: a lone CR":             {"-train", saved(t, "__label__a b\r__label__c d\r"), "-valid", good},
		"keep random embeddings":        slices.Concat(own, []string{"-freeze"}),
		"absent.txt":                    slices.Concat(own, []string{"-test", "absent.txt"}),
		"a batch of 0":                  slices.Concat(own, []string{"-batch", "0"}),
		"a window of 0":                 slices.Concat(own, []string{"-window", "0"}),
		"1.00 MiB available":            slices.Concat(own, []string{"-memory", "1"}),
	} {
		var out strings.Builder
		require.ErrorContains(t, run(t.Context(), &out, append([]string{"-device", "cpu"}, arguments...)), want)
		assert.NotContains(t, out.String(), "step")
	}
}
