// Package testbed gives the tests of models, pruning and training their devices and batches.
package testbed

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/espalier/espalier/internal/special"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/kernels/device"
	"github.com/espalier/espalier/nn"
	"github.com/espalier/espalier/nn/safetensors"
)

// Open opens a device until the test ends.
func Open(t testing.TB, name string, precision kernels.Precision) kernels.Device {
	t.Helper()
	dev, err := device.Open(name, device.WithPrecision(precision))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, dev.Close()) })
	return dev
}

// OnEach runs test as a subtest on the reference, the CPU and, with the cuda tag, the first GPU, which
// may be simulated. The package's TestMain must call [Main].
func OnEach(t *testing.T, precision kernels.Precision, test func(t *testing.T, dev kernels.Device)) {
	for _, name := range Devices() {
		t.Run(name, func(t *testing.T) { test(t, Open(t, name, precision)) })
	}
}

// Pairs returns random examples for a translation model: one for each two lengths, a source's and a
// target's, which count the end token.
func Pairs(seed uint64, vocab int, lengths ...int) []nn.Example {
	random := rand.New(rand.NewPCG(seed, 0))
	sentence := func(length int) []int32 {
		tokens := make([]int32, length)
		for i := range tokens {
			tokens[i] = special.End + 1 + random.Int32N(int32(vocab)-special.End-1)
		}
		tokens[length-1] = special.End
		return tokens
	}
	batch := make([]nn.Example, len(lengths)/2)
	for i := range batch {
		batch[i] = nn.Example{
			ID: int64(i), Tokens: map[string][]int32{"source": sentence(lengths[2*i]), "target": sentence(lengths[2*i+1])},
		}
	}
	return batch
}

// Saved writes tensors to a file, and opens that until the test ends.
func Saved(t testing.TB, tensors []safetensors.Tensor) *safetensors.File {
	t.Helper()
	out, err := os.Create(filepath.Join(t.TempDir(), "saved.safetensors"))
	require.NoError(t, err)
	require.NoError(t, safetensors.Write(out, nil, tensors))
	require.NoError(t, out.Close())
	file, err := safetensors.Open(out.Name())
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, file.Close()) })
	return file
}
