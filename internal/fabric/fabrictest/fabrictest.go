// Package fabrictest joins the GPUs of one process, real or simulated, as the ranks of a test.
package fabrictest

import (
	"errors"
	"os"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/espalier/espalier/cuda"
	"github.com/espalier/espalier/internal/fabric"
	"github.com/espalier/espalier/internal/nccl"
	"github.com/espalier/espalier/kernels"
)

// GPUs counts the GPUs, and skips the test if there are fewer than least, or if NCCL is missing.
func GPUs(t testing.TB, least int) int {
	t.Helper()
	if _, err := nccl.Find(); err != nil {
		require.NotEqual(t, "1", os.Getenv("ESPALIER_REQUIRE_TOOLS"), err)
		t.Skip("NOT TESTED:", err)
	}
	gpus, err := cuda.Devices()
	require.NoError(t, err)
	if len(gpus) < least {
		t.Skipf("NOT TESTED: this needs %d GPUs, and there are %d", least, len(gpus))
	}
	return len(gpus)
}

// Together does each rank's work on a goroutine of its own, and returns their errors.
func Together(size int, work func(rank int) error) []error {
	errs := make([]error, size)
	var group sync.WaitGroup
	for rank := range size {
		group.Go(func() { errs[rank] = work(rank) })
	}
	group.Wait()
	return errs
}

// Connect gives each device a link, which lasts until the device is closed.
func Connect[D kernels.Device](t testing.TB, devices []D) []fabric.Link {
	t.Helper()
	gpus, links := make([]fabric.GPU, len(devices)), make([]fabric.Link, len(devices))
	for rank, dev := range devices {
		var ok bool
		gpus[rank], ok = fabric.AsGPU(dev)
		require.True(t, ok, "%s is no GPU", dev.Info().Name)
	}
	id, err := gpus[0].NewID()
	require.NoError(t, err)
	require.NoError(t, errors.Join(Together(len(gpus), func(rank int) (err error) {
		links[rank], err = gpus[rank].Connect(t.Context(), id, rank, len(gpus))
		return err
	})...))
	return links
}

// Run is [Together] for work that must succeed. One rank's error aborts every link, so that none waits for it.
func Run(t testing.TB, links []fabric.Link, work func(rank int) error) {
	t.Helper()
	require.NoError(t, errors.Join(Together(len(links), func(rank int) error {
		err := work(rank)
		if err != nil {
			for _, link := range links {
				link.Abort(err)
			}
		}
		return err
	})...))
}
