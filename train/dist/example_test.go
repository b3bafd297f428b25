package dist_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"sync"

	"github.com/espalier/espalier/nn"
	"github.com/espalier/espalier/nn/transformer"
	"github.com/espalier/espalier/prune"
	"github.com/espalier/espalier/train"
	"github.com/espalier/espalier/train/dist"
)

// trainOn is what each rank does, and all that a program on one device would do but for the world.
func trainOn(world *dist.World) (err error) {
	defer func() { err = errors.Join(err, world.Close()) }()
	dev, err := world.Open("cpu")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, dev.Close()) }()
	source, err := train.InMemory([]nn.Example{
		{Tokens: map[string][]int32{"source": {4, 5, 2}, "target": {5, 4, 2}}},
		{Tokens: map[string][]int32{"source": {6, 7, 2}, "target": {7, 6, 2}}},
	})
	if err != nil {
		return err
	}
	trainer, err := train.New(dev, transformer.New(transformer.Micro(8)), source, train.Config{
		Steps: 5, World: world, Prune: prune.Config{Schedule: prune.OneShot{Final: 0.5}},
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, trainer.Close()) }()
	if err = trainer.Run(context.Background()); err == nil && world.Rank() == 0 {
		fmt.Printf("%d steps, ranks: %d\n", trainer.Step(), world.Size())
	}
	return err
}

// Under `mpirun -n 4`, the same program has four ranks.
func Example() {
	world, err := dist.Join(dist.Options{})
	if err == nil {
		err = trainOn(world)
	}
	if err != nil {
		log.Fatal(err)
	}
	// Output: 5 steps, ranks: 1
}

func ExampleLocal() {
	worlds, err := dist.Local(2, dist.Options{})
	if err != nil {
		log.Fatal(err)
	}
	var all sync.WaitGroup
	for _, world := range worlds {
		all.Go(func() {
			if err := trainOn(world); err != nil {
				log.Fatal(err)
			}
		})
	}
	all.Wait()
	// Output: 5 steps, ranks: 2
}
