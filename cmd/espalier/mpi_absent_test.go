//go:build !mpi

package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestABuildWithoutMPIRefusesALauncher(t *testing.T) {
	t.Setenv("OMPI_COMM_WORLD_SIZE", "4")
	root := newRootCommand()
	root.SetArgs([]string{"train"})
	err := root.Execute()
	assert.ErrorContains(t, err, "mpirun started 4 ranks, but this program was built without MPI")
	assert.Equal(t, statusBadInput, exitStatus(err))
}
