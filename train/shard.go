package train

import "github.com/espalier/espalier/nn"

// shard returns one rank's part of a batch: a run of examples, perhaps none, with about an equal share of
// the tokens. Those of every input count, since each costs time.
func shard(batch []nn.Example, rank, size int) []nn.Example {
	if size == 1 {
		return batch
	}
	var total, before int64
	for _, example := range batch {
		total += cost(example)
	}
	first, end := 0, 0
	for _, example := range batch {
		// An example goes to the rank in whose share its middle lies.
		own := cost(example)
		owner := int((2*before + own) * int64(size) / (2 * total))
		before += own
		if owner < rank {
			first++
		}
		if owner <= rank {
			end++
		}
	}
	return batch[first:end]
}

func cost(example nn.Example) int64 {
	rows := 0
	for _, tokens := range example.Tokens {
		rows += len(tokens)
	}
	for _, values := range example.Values {
		if values != nil && values.Dims() > 0 {
			rows += values.Shape()[0]
		}
	}
	return int64(max(rows, 1))
}
