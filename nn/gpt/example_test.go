package gpt_test

import (
	"errors"
	"fmt"

	"github.com/espalier/espalier/kernels/device"
	"github.com/espalier/espalier/nn"
	"github.com/espalier/espalier/nn/gpt"
)

// A model learns to count.
func Example() {
	must := func(err error) {
		if err != nil {
			panic(err)
		}
	}
	dev, err := device.Open("cpu")
	must(err)
	count := []int32{0, 1, 2, 3, 4, 5, 6, 7}
	batch := []nn.Example{{Tokens: map[string][]int32{"input": count[:7], "target": count[1:]}}}

	model := gpt.New(gpt.Config{Vocab: 8, Context: 8, Width: 16, Hidden: 64, Layers: 1, Heads: 2})
	session := nn.NewSession(dev, model.Parameters(), nn.Options{Optimizer: nn.AdamW{}})
	graph := session.Graph(nn.GraphOptions{Capacity: nn.Capacity{}.Cover(batch), Training: true})
	loss := model.Loss(graph)
	graph.Backward(loss)
	must(session.Start())
	for step := range 101 {
		_, err := graph.Step(batch, 0.01)
		must(err)
		total, err := loss.Take().Wait()
		must(err)
		if step%100 == 0 {
			fmt.Printf("loss %.0f\n", total.Mean())
		}
	}
	must(errors.Join(session.Close(), dev.Close()))
	// Output:
	// loss 2
	// loss 0
}
