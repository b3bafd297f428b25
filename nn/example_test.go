package nn_test

import (
	"fmt"
	"log"

	"github.com/espalier/espalier/kernels/device"
	"github.com/espalier/espalier/nn"
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// A model that learns to add one to each digit.
func Example() {
	dev := must(device.Open("cpu"))
	defer func() { check(dev.Close()) }()

	var parameters nn.Parameters
	embed, output := nn.NewEmbedding(&parameters, "embed", 10, 16), nn.NewLinear(&parameters, "output", 16, 10)
	batch := []nn.Example{
		{ID: 1, Tokens: map[string][]int32{"digits": {1, 2, 3}, "next": {2, 3, 4}}},
		{ID: 2, Tokens: map[string][]int32{"digits": {7, 8}, "next": {8, 9}}},
	}
	capacity := nn.Capacity{}.Cover(batch)

	session := nn.NewSession(dev, &parameters, nn.Options{Optimizer: nn.AdamW{}})
	learn := session.Graph(nn.GraphOptions{Capacity: capacity, Training: true})
	learn.Backward(output.CrossEntropy(embed.Apply(learn.Tokens("digits")), learn.Tokens("next"), 0))
	predict := session.Graph(nn.GraphOptions{Capacity: capacity})
	answers := output.ArgMax(embed.Apply(predict.Tokens("digits")))
	check(session.Start())
	defer func() { check(session.Close()) }()

	for range 30 {
		must(learn.Step(batch, 0.05))
	}
	check(predict.Run(batch))
	fmt.Println(must(answers.Read()).Data())
	// Output: [2 3 4 8 9]
}
