package device

import (
	"errors"
	"fmt"

	"github.com/espalier/espalier/cuda"
	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/internal/units"
)

// probe finds a GPU, and checks that its kernels can be compiled. It creates no context.
func probe(ordinal int) (cuda.Device, error) {
	gpus, err := cuda.Devices()
	if err != nil {
		return cuda.Device{}, err
	}
	if ordinal >= len(gpus) {
		return cuda.Device{}, fmt.Errorf("there is no cuda:%d: the last GPU is cuda:%d", ordinal, len(gpus)-1)
	}
	_, err = gpus[ordinal].Compiler()
	return gpus[ordinal], err
}

// choose settles "auto" by the result of a probe.
func choose(gpu cuda.Device, err error) (choice, error) {
	switch {
	case errors.Is(err, cuda.ErrNoGPU):
		return choice{kind: kindCPU, reason: fmt.Sprintf("chose the CPU: %v", err)}, nil
	case err != nil:
		return choice{}, fault.Input("%w; or ask for the device cpu, which is much slower", err)
	}
	return choice{kind: kindCUDA, ordinal: gpu.Index, reason: fmt.Sprintf("chose cuda:%d, the first GPU: %s (sm_%d, %s)",
		gpu.Index, gpu.Name, gpu.Capability, units.Bytes(gpu.Memory))}, nil
}
