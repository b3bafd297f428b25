package main

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/espalier/espalier/kernels/device"
	"github.com/espalier/espalier/nn"
	"github.com/espalier/espalier/train"
)

func TestTheLargeTaskFitsInOnePiece(t *testing.T) {
	large := tasks["large"]
	examples := make([]nn.Example, 16)
	for i := range examples {
		examples[i].Tokens = map[string][]int32{"words": make([]int32, large.length), "labels": make([]int32, large.mentions)}
	}
	examples[0].Tokens["words"] = make([]int32, large.longest)
	source, err := train.InBatches(examples, len(examples))
	require.NoError(t, err)

	// The GPUs' limit is what a card of 4 GB has.
	for name, mebibytes := range map[string]int{"cpu": 1024, "cuda:sm_61": 4e9 >> 20, "cuda:sm_86": 4e9 >> 20} {
		for _, frozen := range []bool{false, true} {
			t.Run(fmt.Sprint(name, ",frozen=", frozen), func(t *testing.T) {
				target, err := device.Describe(name, device.WithThreads(2))
				require.NoError(t, err)
				m := newModel(shape{
					Words: large.words + 1, Width: large.width, Filters: 500, Window: 3, Labels: large.labels, Dropout: 0.1, Frozen: frozen,
				})
				config := settings{steps: 100, sparsity: 0.8}.config()
				config.Valid, config.Scorers = source, map[string]train.Scorer{"micro_f1": heldOut{}.microF1(m)}
				fit, err := train.Plan(target, m, source, config) // with no limit, it splits nothing
				require.NoError(t, err)
				t.Log(fit)
				assert.LessOrEqual(t, fit.Total, int64(mebibytes)<<20)
				assert.Less(t, fit.Largest[0].Bytes, int64(100<<20), "all labels' vectors would be 152 MiB, and all scores 438 MiB")
			})
		}
	}
}
