package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/espalier/espalier/cmd/espalier/internal/config"
)

func TestEveryConfigPlans(t *testing.T) {
	u := newUser(t)
	paths, err := filepath.Glob("../../configs/*.toml")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		file, err := config.Load(path)
		require.NoError(t, err)
		path, err = filepath.Abs(path)
		require.NoError(t, err)
		name := filepath.Base(path)
		require.NoError(t, os.Symlink(path, u.path(name)))

		flags := " --config " + name + " --src train.src --tgt train.tgt --valid-src test.src --valid-tgt test.tgt --out out"
		assert.NotEmpty(t, u.json("sweep --dry-run --test-src test.src --test-tgt test.tgt" + flags)["tasks"], name)
		if !file.Has("sparsities") { // train takes it too
			assert.Positive(t, u.json("plan --device cuda:sm_90 --memory-limit 80GiB" + flags)["device_bytes"], name)
		}
	}
	assert.NoDirExists(t, u.path("out"))
}
