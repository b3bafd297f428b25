//go:build peers

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestBenchmarksDoThePeersWorkAndPrintItsKeys(t *testing.T) {
	u := newUser(t)
	script, err := filepath.Abs("../../bench/torch_peer.py")
	require.NoError(t, err)
	for _, line := range []string{"step --steps 1 --sparsity 0.5", "prune --rounds 3 --amount 0.2 --train-steps 1"} {
		line += " --precision fp32" + smallBench
		peer := exec.Command(os.Getenv("ESPALIER_PYTHON"), append([]string{script}, strings.Fields(line)...)...)
		peer.Env = u.environment
		output, err := peer.Output()
		require.NoError(t, err, "ESPALIER_PYTHON must name a Python with torch")
		theirs, ours := u.parse(string(output)), u.json("bench "+line)
		delete(theirs, "torch")
		for key := range theirs {
			assert.Contains(t, ours, key)
		}
		if weights, pruned := theirs["weights"]; pruned {
			assert.Equal(t, weights, ours["weights"])
			assert.InDelta(t, theirs["sparsity"], ours["sparsity"], 1e-9)
		}
	}
}
