//go:build peers

package main

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/espalier/espalier/internal/peertest"
)

func TestPrunedLanguageModelsLoadInTransformers(t *testing.T) {
	u := newUser(t)
	// The hub's cache is the real one, so that the model is downloaded once.
	home := filepath.Join(cmp.Or(os.Getenv("XDG_CACHE_HOME"), filepath.Join(os.Getenv("HOME"), ".cache")), "huggingface")
	u.environment = append(u.environment, "HF_HOME="+cmp.Or(os.Getenv("HF_HOME"), home), "ESPALIER_CACHE=", "GOMAXPROCS=")
	u.write("untied.toml", "[model]\nuntied = true\n")
	text := u.read("test.src")
	runs := []struct {
		name, flags string
		documents   []string
	}{
		{"distilgpt2", "--init distilbert/distilgpt2 --steps 6", []string{text}},
		{"scratch", "--preset micro --config untied.toml --steps 40", []string{text}},
		{"words", "--preset micro --tokenizer whitespace --steps 40", slices.Collect(strings.Lines(text))},
	}
	var requests, ours []object
	for _, r := range runs {
		u.run(modelling + "--context 64 --sparsity 0.5 --prune-begin 0 --prune-end 2 --prune-every 1 --out " + r.name + " " + r.flags)
		u.run("export " + r.name + " " + r.name + "-folder")
		ours = append(ours, u.json("eval --text test.src --context 64 --precision fp32 "+r.name))
		requests = append(requests, object{"model": u.path(r.name + "-folder"), "corpus": r.documents, "context": 64})
	}
	var theirs []struct {
		Complaints                []string
		Zeros, Tokens, Perplexity float64
	}
	peertest.Run(t, "../../train/huggingface/testdata/run.py", requests, &theirs)
	require.Len(t, theirs, len(runs))
	for i, r := range runs {
		t.Logf("%s: %.2f%% zeros; perplexity %.4f here and %.4f in transformers, on %v tokens",
			r.name, 100*theirs[i].Zeros, ours[i]["perplexity"], theirs[i].Perplexity, theirs[i].Tokens)
		assert.Empty(t, theirs[i].Complaints, r.name)
		assert.InDelta(t, 0.5, theirs[i].Zeros, 0.001, r.name)
		assert.Equal(t, theirs[i].Tokens, ours[i]["tokens"], r.name)
		assert.InEpsilon(t, theirs[i].Perplexity, ours[i]["perplexity"], 0.01, r.name)
	}
}
