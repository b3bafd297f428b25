package cuda_test

import (
	"testing"

	"github.com/espalier/espalier/cuda/sim"
)

func TestMain(m *testing.M) { sim.Main(m) }
