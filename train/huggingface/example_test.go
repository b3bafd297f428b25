package huggingface_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/espalier/espalier/kernels/device"
	"github.com/espalier/espalier/nn/gpt"
	"github.com/espalier/espalier/train/checkpoint"
	"github.com/espalier/espalier/train/huggingface"
)

// The folder holds a model with random weights. A name such as "distilbert/distilgpt2" may stand for it.
func Example() {
	must := func(err error) {
		if err != nil {
			panic(err)
		}
	}
	ctx := context.Background()
	model, err := huggingface.Open(ctx, "testdata/gpt2", huggingface.Options{})
	must(err)
	path, err := model.Convert(ctx)
	must(err)
	saved, err := checkpoint.OpenModel(path)
	must(err)
	dev, err := device.Open("cpu")
	must(err)
	generator, err := gpt.NewGenerator(dev, gpt.New(model.Config), saved.Weights, gpt.GeneratorOptions{})
	must(err)

	prompt := model.Tokenizer.Encode("It's the pear")
	for token, err := range generator.Generate(ctx, prompt, gpt.Sampling{}) {
		must(err)
		if prompt = append(prompt, token); len(prompt) == 10 {
			break
		}
	}
	fmt.Println(model.Config.Layers, "layers gave", len(prompt), "tokens")
	must(errors.Join(generator.Close(), dev.Close(), saved.Close()))
	// Output: 2 layers gave 10 tokens
}
