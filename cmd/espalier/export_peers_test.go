//go:build peers

package main

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/espalier/espalier/internal/peertest"
)

func TestPyTorchAndSacreBLEUAgreeOnATrainedModel(t *testing.T) {
	u := newUser(t)
	u.run(training + "--out run --steps 400 --sparsity 0.5 --precision fp32")
	u.run("export run dense.safetensors --dense")
	u.run("export run pairs.safetensors --pairs")
	output := u.expect(statusDone, "translate run --precision fp32", u.read("test.src")).stdout
	split := func(text string) []string { return strings.Split(strings.TrimSuffix(text, "\n"), "\n") }

	var theirs []struct {
		Translations []string
		Sparsity     float64
	}
	peertest.Run(t, "testdata/load_export.py", object{
		"paths": []string{u.path("dense.safetensors"), u.path("pairs.safetensors")}, "sentences": split(u.read("test.src")),
	}, &theirs)
	require.Len(t, theirs, 2)
	for _, loaded := range theirs {
		assert.Equal(t, split(output), loaded.Translations)
		assert.InDelta(t, u.json("inspect run")["sparsity"], loaded.Sparsity, 1e-9)
	}

	sacre := exec.Command(os.Getenv("ESPALIER_PYTHON"), "-m", "sacrebleu", u.path("test.tgt"), "--format", "text", "--width", "2")
	sacre.Stdin = strings.NewReader(output)
	line, err := sacre.Output()
	require.NoError(t, err)
	ours := u.expect(statusDone, "score test.tgt --signature", output).stdout
	assert.Equal(t, sacreVersion.ReplaceAllString(string(line), ""), sacreVersion.ReplaceAllString(ours, ""))
	assert.Greater(t, u.parse(u.expect(statusDone, "score test.tgt --json", output).stdout)["bleu"], 1.0)
}

// sacreVersion is the part of a signature that depends on what is installed.
var sacreVersion = regexp.MustCompile(`version:\S+`)
