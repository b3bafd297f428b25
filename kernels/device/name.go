package device

import (
	"strconv"
	"strings"

	"github.com/espalier/espalier/internal/fault"
)

// The kinds of device, as their names start.
const (
	kindAuto      = "auto"
	kindCPU       = "cpu"
	kindCUDA      = "cuda"
	kindReference = "reference"
)

// A choice is what a name asks for.
type choice struct {
	kind    string
	ordinal int    // which GPU
	chip    string // a kind of GPU, such as "sm_90", rather than one in this machine
	reason  string // why "auto" came to this
}

func parse(name string) (choice, error) {
	switch name {
	case kindAuto, kindCPU, kindCUDA, kindReference:
		return choice{kind: name}, nil
	}
	if which, found := strings.CutPrefix(name, kindCUDA+":"); found {
		if strings.HasPrefix(which, "sm_") {
			return choice{kind: kindCUDA, chip: which}, nil
		}
		if ordinal, err := strconv.ParseUint(which, 10, 16); err == nil {
			return choice{kind: kindCUDA, ordinal: int(ordinal)}, nil
		}
	}
	return choice{}, fault.Input("there is no device %q: use auto, cpu, cuda, or cuda:N for GPU number N", name)
}
