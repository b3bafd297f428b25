package kerneltest_test

import (
	"fmt"

	"github.com/espalier/espalier/kernels/device"
	"github.com/espalier/espalier/kernels/kerneltest"
)

// The ops of the suite show what a back end must plan for, on a machine without its hardware.
func ExampleOps() {
	target, err := device.Describe("cuda:sm_90")
	if err != nil {
		panic(err)
	}
	var most int64
	for _, op := range kerneltest.Ops(target) {
		if op.Name() == "select" {
			most = max(most, target.ScratchBytes(op))
		}
	}
	fmt.Println("every select fits in 1 MiB of scratch:", most < 1<<20)
	// Output: every select fits in 1 MiB of scratch: true
}
