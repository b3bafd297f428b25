package train_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorgonia.org/tensor"

	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/nn"
	"github.com/espalier/espalier/train"
)

// series returns examples of the lengths 1 to count, each with a label.
func series(count int) []nn.Example {
	examples := make([]nn.Example, count)
	for i := range examples {
		examples[i] = nn.Example{
			Tokens: map[string][]int32{"label": {int32(i)}},
			Values: map[string]tensor.Tensor{"series": tensor.New(tensor.WithShape(i+1, 2), tensor.Of(tensor.Float32))},
		}
	}
	return examples
}

func TestInMemoryDealsEachExampleOnceAnEpoch(t *testing.T) {
	source := must(train.InMemory(series(12)))
	assert.Equal(t, map[string]int{"label": 1, "series": 12}, source.Longest())
	order := func(seed uint64, epoch int) (ids []int64) {
		count, batch := source.Epoch(seed, epoch, 20)
		for index := range count {
			examples := must(batch(index))
			assert.LessOrEqual(t, nn.Capacity{}.Cover(examples).Inputs["series"].Rows, 20)
			for _, e := range examples {
				assert.EqualValues(t, e.Tokens["label"][0], e.ID)
				ids = append(ids, e.ID)
			}
		}
		_, err := batch(count)
		require.ErrorContains(t, err, "there is no batch")
		return ids
	}
	assert.Equal(t, []int64{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11}, slices.Sorted(slices.Values(order(1, 0))))
	assert.Equal(t, order(1, 0), order(1, 0))
	assert.NotEqual(t, order(1, 0), order(1, 1))
	assert.NotEqual(t, order(1, 0), order(2, 0))
}

func TestInMemoryFingerprintsItsData(t *testing.T) {
	fingerprint := func(change func(e nn.Example)) string {
		examples := series(3)
		change(examples[2])
		return must(train.InMemory(examples)).Fingerprint()
	}
	plain := fingerprint(func(nn.Example) {})
	assert.Equal(t, plain, fingerprint(func(nn.Example) {}))
	assert.NotEqual(t, plain, fingerprint(func(e nn.Example) { e.Tokens["label"][0]++ }))
	assert.NotEqual(t, plain, fingerprint(func(e nn.Example) { check(e.Values["series"].SetAt(float32(1), 2, 1)) }))
}

func TestInMemoryRefusesABadExampleAtOnce(t *testing.T) {
	_, err := train.InMemory(nil)
	require.ErrorContains(t, err, "there are no examples")
	values := func(dtype tensor.Dtype, shape ...int) func(nn.Example) {
		return func(e nn.Example) { e.Values["series"] = tensor.New(tensor.WithShape(shape...), tensor.Of(dtype)) }
	}
	for want, spoil := range map[string]func(e nn.Example){
		`example 2: its input "label" is empty`:                  func(e nn.Example) { e.Tokens["label"] = nil },
		`example 2 has the inputs ["series" (width 2)], but`:     func(e nn.Example) { delete(e.Tokens, "label") },
		`"series" (width 3)], but example 0 has`:                 values(tensor.Float32, 4, 3),
		`example 2: its input "series" must be a float32 tensor`: values(tensor.Float64, 4, 2),
		`of the shape [length, width]`:                           values(tensor.Float32, 4),
		`example 2: it has no inputs`:                            func(e nn.Example) { clear(e.Tokens); clear(e.Values) },
	} {
		examples := series(3)
		spoil(examples[2])
		_, err := train.InMemory(examples)
		require.ErrorContains(t, err, want)
		assert.True(t, fault.IsInput(err))
	}
}
