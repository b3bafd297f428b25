package kernels_test

import (
	"encoding/binary"
	"fmt"

	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/kernels/device"
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// Pruning three of six weights by magnitude. Of the four that tie, the first three go.
func Example() {
	dev := must(device.Open("cpu"))
	defer func() { check(dev.Close()) }()
	place := func(dtype kernels.DType, cols int, data any) kernels.Tensor {
		t := kernels.NewTensor(dtype, 1, cols)
		t.Buffer = must(dev.Alloc(t.Bytes()))
		check(t.Buffer.Write(0, must(binary.Append(nil, binary.LittleEndian, data))))
		return t
	}

	weights := kernels.Scored{
		Values: place(kernels.Float32, 6, []float32{1, -1, 1, 1, 2, 3}),
		Mask:   place(kernels.Bit, 6, uint32(0b111111)),
	}
	op := &kernels.Select{Parts: []kernels.SelectPart{{Scored: weights}}, Counts: place(kernels.Int64, 1, int64(3))}
	room := max(int(dev.ScratchBytes(op)), 1)
	program := must(dev.Compile([]kernels.Op{op}, place(kernels.Byte, room, byte(0))))
	check(program.Run())

	mask := make([]byte, 1)
	check(weights.Mask.Buffer.Read(0, mask))
	fmt.Printf("%06b\n", mask[0]) // The first column is the lowest bit.
	// Output: 111000
}
