package safetensors_test

import (
	"bytes"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/espalier/espalier/nn/safetensors"
)

func Example() {
	var buffer bytes.Buffer
	weight := safetensors.Float32Tensor("weight", []int{2, 2}, []float32{1, 0, 0, -4})
	if err := safetensors.Write(&buffer, nil, []safetensors.Tensor{weight}); err != nil {
		log.Fatal(err)
	}
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	path := filepath.Join(dir, "model.safetensors")
	if err := os.WriteFile(path, buffer.Bytes(), 0o600); err != nil {
		log.Fatal(err)
	}

	file, err := safetensors.Open(path)
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = file.Close() }()
	for _, info := range file.Tensors() {
		values, err := file.Float32s(info.Name)
		fmt.Println(info.Name, info.DType, info.Shape, values, err)
	}
	// Output: weight F32 [2 2] [1 0 0 -4] <nil>
}
