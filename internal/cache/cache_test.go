package cache

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// use takes an entry of 1,000 bytes, which it makes if need be.
func use(t *testing.T, kind, digit, extension string) (path string, unlock func()) {
	path, unlock, err := Lock(kind, strings.Repeat(digit, 32))
	require.NoError(t, err)
	require.NoError(t, os.MkdirAll(filepath.Dir(path+extension), 0o700))
	require.NoError(t, os.WriteFile(path+extension, make([]byte, 1000), 0o600))
	return path + extension, unlock
}

func used(t *testing.T, kind, digit, extension string) string {
	path, unlock := use(t, kind, digit, extension)
	unlock()
	return path
}

func TestTheLeastRecentlyUsedGoFirst(t *testing.T) {
	t.Setenv("ESPALIER_CACHE", t.TempDir())
	t.Setenv("ESPALIER_CACHE_LIMIT", "2500")
	first, second := used(t, "kernels-v1", "1", ""), used(t, "corpus", "2", ".tokens")
	used(t, "kernels-v1", "1", "")
	third := used(t, "corpus", "3", ".tokens")
	assert.FileExists(t, first)
	assert.NoFileExists(t, second)
	assert.FileExists(t, third)
}

func TestWhatIsInUseOrNotOursStays(t *testing.T) {
	home := t.TempDir()
	t.Setenv("ESPALIER_CACHE", home)
	t.Setenv("ESPALIER_CACHE_LIMIT", "1")
	locked, unlock := use(t, "corpus", "1", ".tokens")
	defer unlock()
	stays := []string{locked, used(t, "sim-v1", "2", "/library")}
	for _, name := range []string{"corpus/notes", "corpus/notes.lock", "work/" + strings.Repeat("a", 32), "work/" + strings.Repeat("a", 32) + ".lock"} {
		stays = append(stays, filepath.Join(home, name))
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(home, name)), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(home, name), []byte("mine"), 0o600))
	}
	old := filepath.Dir(used(t, "sim-v1", "3", "/library"))
	require.NoError(t, os.Chtimes(old+lockSuffix, time.Time{}, time.Now().Add(-2*folderGrace)))

	for _, path := range append(stays, used(t, "corpus", "4", ".tokens")) {
		assert.FileExists(t, path)
	}
	assert.NoDirExists(t, old)
}

func TestFinishingWhatAKilledProcessBeganMakesRoom(t *testing.T) {
	t.Setenv("ESPALIER_CACHE", t.TempDir())
	t.Setenv("ESPALIER_CACHE_LIMIT", "2500")
	old := used(t, "corpus", "1", ".tokens")
	used(t, "corpus", "2", ".tokens.partial")
	used(t, "corpus", "2", ".tokens")
	assert.NoFileExists(t, old)
}

func TestWhatIsUsedDuringATrimStays(t *testing.T) {
	home := t.TempDir()
	t.Setenv("ESPALIER_CACHE", home)
	library := used(t, "sim-v1", "1", "/library")
	require.NoError(t, os.Chtimes(filepath.Dir(library)+lockSuffix, time.Time{}, time.Now().Add(-2*folderGrace)))
	listed := entriesOf(home)
	used(t, "sim-v1", "1", "/library")
	assert.False(t, listed[0].remove())
	assert.FileExists(t, library)
}

func TestACacheWithRoomIsCountedOnce(t *testing.T) {
	home := t.TempDir()
	t.Setenv("ESPALIER_CACHE", home)
	require.NoError(t, os.Remove(used(t, "corpus", "1", ".tokens")))
	used(t, "corpus", "2", ".tokens")
	assert.EqualValues(t, 2000, sizes.of[home], "a second count would have missed the first entry")
}

func TestABadLimitIsNamed(t *testing.T) {
	t.Setenv("ESPALIER_CACHE_LIMIT", "lots")
	_, _, err := Lock("corpus", "1")
	assert.ErrorContains(t, err, `ESPALIER_CACHE_LIMIT is "lots": it must be a size`)
}
