package main

import (
	"regexp"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A quarter of the demo's steps is enough to see that it learns.
func TestDemo(t *testing.T) {
	u := newUser(t)
	got := u.run("demo --steps 250 --tests 50 --out run").stdout
	match := regexp.MustCompile(`BLEU +([0-9.]+) on 50 unseen`).FindStringSubmatch(got)
	require.NotNil(t, match, got)
	score, err := strconv.ParseFloat(match[1], 64)
	require.NoError(t, err)
	assert.Greater(t, score, 15.0)
	assert.Contains(t, got, "sparsity   90.0%")
	assert.Contains(t, got, "with 0 allocations between")
	assert.Regexp(t, `export +[0-9.]+ KiB, [4-7]\.\d× smaller`, got)
	assert.InDelta(t, 0.9, u.json("inspect run")["sparsity"], 1e-4)
}
