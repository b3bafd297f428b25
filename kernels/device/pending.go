package device

import (
	"errors"

	"github.com/espalier/espalier/kernels"
)

func openCPU(settings) (kernels.Device, error) {
	return nil, errors.New("this build has no CPU back end")
}
