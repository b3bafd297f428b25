package nccl

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/espalier/espalier/internal/fault"
)

func TestAMissingLibrarySaysWhatToInstall(t *testing.T) {
	_, err := find([]string{libraryName + ".absent"})
	assert.True(t, fault.IsInput(err))
	assert.Regexp(t, "was not found: set NCCL_HOME .* 2.14.0 or later, .*pip install", err)
}

func TestABrokenLibraryIsNamed(t *testing.T) {
	path := filepath.Join(t.TempDir(), libraryName)
	require.NoError(t, os.WriteFile(path, []byte("no library"), 0o600))
	_, err := find([]string{path})
	assert.ErrorContains(t, err, "no NCCL that was found will do (")
	assert.ErrorContains(t, err, path)
}

func TestNCCLTakesItsMemoryAtTheStartUnlessTheUserSaysOtherwise(t *testing.T) {
	for given, want := range map[string]string{"": "0", "1": "1"} {
		t.Setenv("NCCL_RUNTIME_CONNECT", given)
		require.NoError(t, configure())
		assert.Equal(t, want, os.Getenv("NCCL_RUNTIME_CONNECT"))
	}
}
