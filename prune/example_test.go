package prune_test

import (
	"fmt"
	"log"

	"github.com/espalier/espalier/kernels/device"
	"github.com/espalier/espalier/nn"
	"github.com/espalier/espalier/prune"
)

func Example() {
	dev, err := device.Open("cpu")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = dev.Close() }()

	var parameters nn.Parameters
	nn.NewLinear(&parameters, "hidden", 20, 30)
	nn.NewLinear(&parameters, "output", 40, 10)
	session := nn.NewSession(dev, &parameters, nn.Options{})
	pruner, err := prune.New(session, prune.Config{Scope: prune.Global})
	if err != nil {
		log.Fatal(err)
	}
	if err := session.Start(); err != nil {
		log.Fatal(err)
	}

	for _, amount := range []prune.Amount{prune.Target(0.5), prune.Share(0.5), prune.Count(50)} {
		event, err := pruner.Prune(amount)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(event.Count, event.Sparsity)
	}
	// Output:
	// 500 0.5
	// 250 0.75
	// 50 0.8
}

func ExampleConfig_Resolve() {
	config, err := prune.Config{Schedule: prune.Cubic{Final: 0.9}}.Resolve(10000)
	fmt.Printf("%+v %v\n", config.Schedule, err)

	config.Pattern = prune.NOfM(2, 4)
	_, err = config.Resolve(10000)
	fmt.Println(err)
	// Output:
	// {Final:0.9 Begin:2000 End:9000 Every:50} <nil>
	// the pattern 2:4 has the sparsity 0.5, not 0.9: leave the sparsity out, or choose another pattern
}
