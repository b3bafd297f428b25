package prune_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/espalier/espalier/internal/testbed"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/nn"
	"github.com/espalier/espalier/nn/transformer"
	"github.com/espalier/espalier/prune"
)

// BenchmarkGlobalRound shows how a prune's time grows with the model: base, and base with ten times the
// layers and vocabulary. The larger takes 4 GB.
func BenchmarkGlobalRound(b *testing.B) {
	for _, times := range []int{1, 10} {
		b.Run(fmt.Sprintf("base×%d", times), func(b *testing.B) {
			config := transformer.Base(32768 * times)
			config.Layers *= times
			model := transformer.New(config)
			session := nn.NewSession(testbed.Open(b, "cpu", kernels.AutoPrecision), model.Parameters(), nn.Options{})
			// A graph that multiplies by the weights makes each round pack them, as it would in a run.
			model.Loss(session.Graph(nn.GraphOptions{Capacity: nn.Capacity{}.Cover(testbed.Pairs(1, config.Vocab, 4, 4))}))
			pruner, err := prune.New(session, prune.Config{Scope: prune.Global})
			require.NoError(b, err)
			testbed.Start(b, session)
			_, err = pruner.Report()
			require.NoError(b, err)
			for b.Loop() {
				_, err := pruner.Prune(prune.Share(0.02))
				require.NoError(b, err)
			}
		})
	}
}
