package config

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/espalier/espalier/cmd/espalier/internal/option"
	"github.com/espalier/espalier/internal/fault"
)

type model struct {
	Width    int     `toml:"width"`
	PostNorm bool    `toml:"post_norm"`
	Dropout  float64 `toml:"dropout"`
}

type settings struct {
	steps, tokens int
	skip          []string
	model         model
}

func read(t *testing.T, text string, args ...string) (settings, error) {
	s := settings{model: model{Width: 8, Dropout: 0.1}}
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.Var(option.Count(&s.steps, 1), "steps", "")
	flags.Var(option.Count(&s.tokens, 1), "batch-tokens", "")
	flags.StringArrayVar(&s.skip, "skip", nil, "")
	require.NoError(t, flags.Parse(args))
	path := filepath.Join(t.TempDir(), "run.toml")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	file, err := Load(path)
	if err == nil {
		err = file.Apply(flags, "model")
	}
	if err == nil {
		err = file.Decode("model", &s.model)
	}
	return s, err
}

func TestFlagsWin(t *testing.T) {
	const text = "\ufeffsteps = 5\r\nbatch_tokens = 1e3\r\nskip = ['a', 'b,c']\r\n[model]\r\npost-norm = true\r\ndropout = 0"
	got, err := read(t, text, "--steps", "7")
	require.NoError(t, err)
	assert.Equal(t, settings{steps: 7, tokens: 1000, skip: []string{"a", "b,c"}, model: model{Width: 8, PostNorm: true}}, got)
}

func TestErrorsNameTheLine(t *testing.T) {
	for text, want := range map[string]string{
		"# a run\n\nstpes = 5":               `run.toml, line 3: there is no setting "stpes"; did you mean steps?`,
		"steps = 5\n[model]\nwidht = 4":      `run.toml, line 3: there is no setting "model.widht"; did you mean width?`,
		"\nmodel = {widht = 4}":              `run.toml, line 2: there is no setting "model.widht"`,
		"\nmodel.widht = 4":                  `run.toml, line 2: there is no setting "model.widht"`,
		"steps = 5\n[mdoel]\nwidth = 4":      `run.toml, line 2: there is no setting "mdoel"; did you mean model?`,
		"\nsteps = -1":                       "run.toml, line 2: steps cannot be -1: it must be a whole number from 1",
		"steps = [1, 2]":                     "run.toml, line 1: steps cannot be [1 2]: it must be one value",
		"model = 'tiny'":                     "run.toml, line 1: model cannot be tiny: it must be a table",
		"[model]\nwidth = 'wide'":            "run.toml, line 2: model.width cannot be wide",
		"batch-tokens = 1\nbatch_tokens = 2": "run.toml, line 2: batch_tokens is already set, as batch-tokens",
		"steps = 5\nsteps 6":                 "run.toml, line 2: ",
	} {
		_, err := read(t, text)
		assert.ErrorContains(t, err, want, text)
		assert.True(t, fault.IsInput(err), text)
	}
}
