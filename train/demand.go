package train

import (
	"math"

	"github.com/espalier/espalier/nn"
)

// A demand is the capacity that takes a rank's whole part of a batch, with the longest example that there is anywhere.
// It comes from a sample: a rare batch that is larger just runs in one more part.
type demand nn.Capacity

const (
	sampledBatches = 256
	sampledTokens  = 1 << 21 // of all the sampled batches together
	rowUnit        = 16      // rows are rounded up to this
)

func measureDemand(source Source, config Config) (demand, error) {
	capacity := nn.Capacity{Inputs: map[string]nn.Extent{}}
	size := config.world().Size()
	count, batch := source.Epoch(config.Seed, 0, config.BatchTokens)
	for index := range min(count, sampledBatches, max(1, sampledTokens/config.BatchTokens)) {
		examples, err := batch(index)
		if err != nil {
			return demand{}, err
		}
		for rank := range size {
			capacity = capacity.Cover(shard(examples, rank, size))
		}
	}
	for _, s := range []Source{source, config.Valid} {
		if s == nil {
			continue
		}
		for name, longest := range s.Longest() {
			extent := capacity.Inputs[name]
			extent.Longest = max(extent.Longest, longest)
			capacity.Inputs[name] = extent
		}
	}
	return demand(capacity), nil
}

// scaled returns the capacity for a share of a batch.
func (d demand) scaled(share float64) nn.Capacity {
	// Examples cost only a few integers each, so there is room for plenty.
	capacity := nn.Capacity{Examples: 2 * int(math.Ceil(share*float64(d.Examples))), Inputs: map[string]nn.Extent{}}
	for name, extent := range d.Inputs {
		rows := max(int(math.Ceil(share*float64(extent.Rows))), extent.Longest)
		capacity.Inputs[name] = nn.Extent{Rows: (rows + rowUnit - 1) / rowUnit * rowUnit, Longest: extent.Longest}
	}
	return capacity
}

// divided returns the capacity that takes a batch in the given number of parts. Examples do not divide
// evenly, so each part has room for one more.
func (d demand) divided(parts int) nn.Capacity {
	switch {
	case parts == 1:
		return d.scaled(1)
	case parts >= d.finest():
		return d.scaled(1 / float64(parts))
	}
	return d.scaled(1/float64(parts) + 1/float64(d.Examples))
}

// finest returns the number of parts past which only the longest example sets the capacity.
func (d demand) finest() int {
	parts := 1
	for _, extent := range d.Inputs {
		parts = max(parts, (extent.Rows+extent.Longest-1)/max(extent.Longest, 1))
	}
	return parts
}

// capped returns the demand that there would be if no example were longer than length.
func (d demand) capped(length int) demand {
	capped := demand{Examples: d.Examples, Inputs: map[string]nn.Extent{}}
	for name, extent := range d.Inputs {
		capped.Inputs[name] = nn.Extent{Rows: extent.Rows, Longest: min(extent.Longest, length)}
	}
	return capped
}
