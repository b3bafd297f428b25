package data_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/espalier/espalier/train/data"
)

func TestEachLineStopsAtAnErrorAndSaysWhere(t *testing.T) {
	path := filepath.Join(t.TempDir(), "text")
	require.NoError(t, os.WriteFile(path, []byte("a\r\n\nb\nc"), 0o600))
	seen := map[int]string{}
	err := data.EachLine(path, func(number int, line string) error {
		if seen[number] = line; line == "b" {
			return fs.ErrInvalid
		}
		return nil
	})
	require.ErrorIs(t, err, fs.ErrInvalid)
	assert.EqualError(t, err, path+", line 3: invalid argument")
	assert.Equal(t, map[int]string{1: "a", 2: "", 3: "b"}, seen)
}
