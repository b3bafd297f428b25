// Loop trains a small classifier in a loop of its own, and prunes it by hand.
//
// The task is to tell the quadrant of a point from its two coordinates, which come among six inputs of
// pure noise. The masks show that pruning finds out which inputs matter.
package main

import (
	"errors"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"os"

	"gorgonia.org/tensor"

	"github.com/espalier/espalier/kernels/device"
	"github.com/espalier/espalier/nn"
	"github.com/espalier/espalier/prune"
)

const (
	inputs, hidden, classes = 8, 32, 4
	batchSize, accumulated  = 32, 2
	steps                   = 600
)

// amounts says what to prune after which step. Any step would do, and any point within it.
var amounts = map[int]prune.Amount{
	100: prune.Count(64),
	200: prune.Share(0.5), // of what remains
	300: prune.Target(0.8),
	400: prune.Target(0.9),
}

func main() {
	if err := run(os.Stdout, "auto"); err != nil {
		log.Fatal(err)
	}
}

func run(out io.Writer, deviceName string) (err error) {
	dev, err := device.Open(deviceName)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, dev.Close()) }()

	// Declare the weights, record the model, and add the pruner. Start then allocates, once and for all.
	var parameters nn.Parameters
	first := nn.NewLinear(&parameters, "first", inputs, hidden)
	second := nn.NewLinear(&parameters, "second", hidden, classes)
	session := nn.NewSession(dev, &parameters, nn.Options{Optimizer: nn.AdamW{}, Seed: 1})
	random := rand.New(rand.NewPCG(1, 1))
	graph := session.Graph(nn.GraphOptions{Capacity: nn.Capacity{}.Cover(draw(random)), Training: true})
	loss := second.CrossEntropy(first.ApplyReLU(graph.Values("point", inputs)), graph.Tokens("quadrant"), 0)
	graph.Backward(loss)
	pruner, err := prune.New(session, prune.Config{Scope: prune.Global})
	if err != nil {
		return err
	}
	if err := session.Start(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, session.Close()) }()

	for step := 1; step <= steps; step++ {
		for range accumulated {
			if err := graph.Accumulate(draw(random), 1.0/accumulated); err != nil {
				return err
			}
		}
		if _, err := session.Update(0.01); err != nil {
			return err
		}
		if amount, due := amounts[step]; due {
			event, err := pruner.Prune(amount)
			if err != nil {
				return err
			}
			fmt.Fprintf(out, "step %d: pruned %d weights, sparsity %.3f\n", step, event.Count, event.Sparsity)
		}
		if step%100 == 0 {
			total, err := loss.Take().Wait()
			if err != nil {
				return err
			}
			fmt.Fprintf(out, "step %d: loss %.3f\n", step, total.Mean())
		}
	}

	mask, err := session.Mask(first.Weight)
	if err != nil {
		return err
	}
	fmt.Fprintln(out, "weights kept for each input:", countByInput(mask.Bools(), true))

	// The zeros stay in the weights, and the masks are gone.
	if err := pruner.MakePermanent(); err != nil {
		return err
	}
	weights, err := session.Weights(first.Weight)
	if err != nil {
		return err
	}
	fmt.Fprintln(out, "zeros left for each input:", countByInput(weights.Float32s(), 0))
	return nil
}

// draw makes a batch. Each example is a tensor of one row, with its class as a token.
func draw(random *rand.Rand) []nn.Example {
	batch := make([]nn.Example, batchSize)
	for i := range batch {
		point := make([]float32, inputs)
		for j := range point {
			point[j] = float32(random.NormFloat64())
		}
		var quadrant int32
		for axis := range 2 {
			if point[axis] > 0 {
				quadrant |= 1 << axis
			}
		}
		batch[i] = nn.Example{
			Values: map[string]tensor.Tensor{"point": tensor.New(tensor.WithShape(1, inputs), tensor.WithBacking(point))},
			Tokens: map[string][]int32{"quadrant": {quadrant}},
		}
	}
	return batch
}

// countByInput counts a value in each column of the first layer's matrix.
func countByInput[T comparable](matrix []T, value T) (counts [inputs]int) {
	for i, v := range matrix {
		if v == value {
			counts[i%inputs]++
		}
	}
	return counts
}
