package train_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/espalier/espalier/kernels/device"
	"github.com/espalier/espalier/nn/transformer"
	"github.com/espalier/espalier/prune"
	"github.com/espalier/espalier/train"
	"github.com/espalier/espalier/train/data"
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

func Example() {
	dir := must(os.MkdirTemp("", "example"))
	defer func() { check(os.RemoveAll(dir)) }()
	source, target := filepath.Join(dir, "train.en"), filepath.Join(dir, "train.de")
	check(os.WriteFile(source, []byte("a dog runs\ntwo dogs run\n"), 0o600))
	check(os.WriteFile(target, []byte("ein Hund rennt\nzwei Hunde rennen\n"), 0o600))

	dev := must(device.Open("cpu"))
	defer func() { check(dev.Close()) }()
	corpus := must(data.LoadParallel(source, target, data.Options{Whitespace: true, CacheDir: dir}))
	defer func() { check(corpus.Close()) }()
	model := transformer.New(transformer.Micro(corpus.VocabSize()))
	trainer := must(train.New(dev, model, corpus, train.Config{
		Steps: 50, Dir: filepath.Join(dir, "run"),
		Prune: prune.Config{Scope: prune.Global, Schedule: prune.Cubic{Final: 0.9, Begin: 10, End: 40, Every: 5}},
	}))
	defer func() { check(trainer.Close()) }()
	check(trainer.Run(context.Background()))
	fmt.Printf("%d steps, %.3f sparse\n", trainer.Step(), must(trainer.Sparsity()).Sparsity)
	// Output: 50 steps, 0.900 sparse
}
