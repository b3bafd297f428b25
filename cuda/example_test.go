//go:build cuda

package cuda_test

import (
	"fmt"
	"log"

	"github.com/espalier/espalier/cuda"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func Example() {
	context := must(cuda.Open(0))
	defer func() { check(context.Close()) }()

	device := context.Device()
	binary := must(must(device.Compiler()).Compile(cuda.Source{
		Name: "squares.cu",
		Text: `extern "C" __global__ void squares(char *out) { out[threadIdx.x] = threadIdx.x * threadIdx.x; }`,
	}, fmt.Sprint("sm_", device.Capability)))
	squares := must(must(context.Load(binary)).Function("squares"))

	out := make([]byte, 6)
	memory, stream := must(context.Alloc(6)), must(context.NewStream())
	check(stream.Launch(squares, cuda.Shape{Grid: cuda.Dim{X: 1}, Block: cuda.Dim{X: 6}}, memory.Pointer()))
	check(stream.Read(out, memory.Pointer()))
	fmt.Printf("%d\n", out)
	// Output: [0 1 4 9 16 25]
}
