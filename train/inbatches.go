package train

import (
	"fmt"

	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/nn"
)

// InBatches is [InMemory] with size examples in a batch, however long they are; the last two batches of an
// epoch share what is left. [Config.BatchTokens] does not change them.
func InBatches(examples []nn.Example, size int) (Source, error) {
	if size < 1 {
		return nil, fault.Input("a batch of %d examples was asked for, but it needs at least one", size)
	}
	source, err := InMemory(examples)
	if err != nil {
		return nil, err
	}
	m := source.(*inMemory)
	for i := range m.tokens {
		m.tokens[i] = 1
	}
	m.fingerprint += fmt.Sprint(" in batches of ", size)
	return inBatches{m, size}, nil
}

type inBatches struct {
	*inMemory // in which every example counts as one token
	size      int
}

func (b inBatches) Epoch(seed uint64, epoch, _ int) (count int, batch func(index int) ([]nn.Example, error)) {
	return b.inMemory.Epoch(seed, epoch, b.size)
}
