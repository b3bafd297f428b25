//go:build !cuda

package gpu

import (
	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/kernels"
)

// Open says how to get the CUDA build, which this is not.
func Open(int, kernels.Precision, func(string)) (kernels.Device, error) {
	return nil, fault.Input("this program was built without CUDA: build it with `make build`, " +
		"or with `go build -tags cuda` and the flags that `espalier doctor --env` prints")
}
