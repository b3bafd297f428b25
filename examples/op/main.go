// Op trains and prunes a model that has an op of its own, written in Go for the CPU and in CUDA for a GPU.
//
// The task is to name, at each position, the last symbol that was not a blank. Only the op looks back, so
// the loss falls only if its gradient is right. Build with -tags cuda to use a GPU.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"os"

	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/kernels/device"
	"github.com/espalier/espalier/nn"
	"github.com/espalier/espalier/prune"
	"github.com/espalier/espalier/train"
)

const (
	blank, symbols = 0, 8
	width          = 16
	steps          = 48
)

type model struct {
	parameters nn.Parameters
	embed      nn.Embedding
	gate, out  nn.Linear
}

func newModel() *model {
	m := &model{}
	m.embed = nn.NewEmbedding(&m.parameters, "embed", symbols, width)
	m.gate = nn.NewLinear(&m.parameters, "gate", width, width)
	m.out = nn.NewLinear(&m.parameters, "out", width, symbols)
	return m
}

func (m *model) Parameters() *nn.Parameters { return &m.parameters }

func (m *model) Loss(g *nn.Graph) *nn.Loss {
	x := m.embed.Apply(g.Tokens("heard"))
	state := g.Layer("memory", func() nn.Value { return remember.Apply(x, nn.Sigmoid(m.gate.Apply(x))) })
	return m.out.CrossEntropy(state, g.Tokens("last"), 0)
}

// generate returns sequences that start with a symbol, and are then three quarters blank.
func generate(seed uint64, count int) []nn.Example {
	random := rand.New(rand.NewPCG(seed, 0))
	examples := make([]nn.Example, count)
	for i := range examples {
		length := 4 + random.IntN(17)
		heard, last := make([]int32, length), make([]int32, length)
		for t := range heard {
			if t > 0 && random.IntN(4) > 0 {
				heard[t], last[t] = blank, last[t-1]
			} else {
				heard[t] = 1 + random.Int32N(symbols-1)
				last[t] = heard[t]
			}
		}
		examples[i].Tokens = map[string][]int32{"heard": heard, "last": last}
	}
	return examples
}

func main() {
	dev, err := device.Open("auto")
	if err == nil {
		err = errors.Join(run(os.Stdout, dev), dev.Close())
	}
	if err != nil {
		log.Fatal(err)
	}
}

func run(out io.Writer, dev kernels.Device) error {
	source, err := train.InMemory(generate(1, 1000))
	if err != nil {
		return err
	}
	heldOut, err := train.InMemory(generate(2, 30))
	if err != nil {
		return err
	}
	trainer, err := train.New(dev, newModel(), source, train.Config{
		Steps: steps, BatchTokens: 96, Rate: 0.05, Warmup: train.Off, Valid: heldOut, ValidEvery: steps / 4,
		Prune: prune.Config{Schedule: prune.Cubic{Final: 0.5, Begin: steps / 4, End: steps * 3 / 4, Every: steps / 8}},
		OnStep: func(p train.Progress) {
			if m := p.Metrics; m != nil && m.ValidLoss != nil {
				_, _ = fmt.Fprintf(out, "step %d: held-out loss %.4f, sparsity %.2f\n", m.Step, *m.ValidLoss, m.Sparsity)
			}
		},
	})
	if err != nil {
		return err
	}
	return errors.Join(trainer.Run(context.Background()), trainer.Close())
}
