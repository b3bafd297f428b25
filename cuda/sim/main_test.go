//go:build cuda

package sim_test

import (
	"log"
	"os"
	"syscall"
	"testing"

	"github.com/espalier/espalier/cuda/sim"
)

// These tests are about the simulator, so they use it even where there is a GPU.
func TestMain(m *testing.M) {
	if os.Getenv("ESPALIER_SIM_CHIPS") != "" {
		os.Exit(m.Run())
	}
	environment, err := sim.Env(sim.Options{})
	if err == nil {
		err = syscall.Exec("/proc/self/exe", os.Args, environment)
	}
	log.Fatal(err)
}
