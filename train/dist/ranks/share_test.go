package ranks

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAnErrorIsAgreedOnlyIfAllOfItIs(t *testing.T) {
	own := errors.New("the disk is full")
	agreed := Agreed(errors.Join(own, errors.New("the scorer has failed")))
	for _, err := range []error{agreed, fmt.Errorf("step 3: %w", errors.Join(agreed, nil)), errors.Join(agreed, agreed)} {
		assert.True(t, IsAgreed(err), err)
	}
	for _, err := range []error{nil, own, errors.Join(agreed, own), fmt.Errorf("step 3: %w", errors.Join(own, agreed))} {
		assert.False(t, IsAgreed(err), err)
	}
}

func TestABroadcastFileArrivesWholeOrAllAgreeOnWhyNot(t *testing.T) {
	dir, content := t.TempDir(), bytes.Repeat([]byte("pears"), 1<<20) // more than one piece
	source, copied := filepath.Join(dir, "source"), filepath.Join(dir, "copy")
	require.NoError(t, os.WriteFile(source, content, 0o600))
	worlds, err := Local(3, 0)
	require.NoError(t, err)
	var all sync.WaitGroup
	for rank, w := range worlds {
		broadcast := func(target string, flags int) error {
			if rank == 2 {
				return w.BroadcastFile(nil, nil)
			}
			file, err := os.OpenFile([]string{source, target}[rank], []int{os.O_RDONLY, flags}[rank], 0o600)
			defer func() { _ = file.Close() }()
			return w.BroadcastFile(file, err)
		}
		all.Go(func() {
			assert.ErrorContains(t, broadcast(filepath.Join(dir, "no", "folder"), os.O_WRONLY|os.O_CREATE), "rank 1: open ")
			assert.ErrorContains(t, broadcast(copied, os.O_RDONLY|os.O_CREATE), "rank 1: write ")
			assert.NoError(t, broadcast(copied, os.O_WRONLY))
			assert.NoError(t, w.Close())
		})
	}
	all.Wait()
	got, err := os.ReadFile(copied)
	require.NoError(t, err)
	assert.True(t, bytes.Equal(content, got))
}
