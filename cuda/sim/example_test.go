//go:build cuda

package sim_test

import (
	"fmt"
	"log"

	"github.com/espalier/espalier/cuda"
	"github.com/espalier/espalier/cuda/sim"
)

// In a process that runs on the simulator, package cuda finds its devices like any others.
func Example() {
	devices, err := cuda.Devices()
	if err != nil {
		log.Fatal(err)
	}
	for _, device := range devices {
		fmt.Printf("cuda:%d is a %s (sm_%d)\n", device.Index, device.Name, device.Capability)
	}
	fmt.Println(sim.Active())
	// Output:
	// cuda:0 is a Simulated H100 (sm_90)
	// cuda:1 is a Simulated T4 (sm_75)
	// true
}
