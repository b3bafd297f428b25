package cpu

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/kernels/kerneltest"
)

func open(t testing.TB, options Options) kernels.Device {
	dev, err := Open(options)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, dev.Close()) })
	return dev
}

// eachFamily runs a test with each family of kernels forced, at each precision that it has code for.
func eachFamily(t *testing.T, test func(*testing.T, kernels.Precision)) {
	for _, f := range families {
		for _, precision := range []kernels.Precision{kernels.FP32, kernels.BF16} {
			if f.pairing != 0 && precision == kernels.FP32 {
				continue
			}
			t.Run(f.name+"/"+precision.String(), func(t *testing.T) {
				if !f.supported {
					t.Skipf("NOT TESTED: this processor cannot run the %s kernels", f.name)
				}
				t.Setenv(familyVariable, f.name)
				test(t, precision)
			})
		}
	}
}

func TestConformance(t *testing.T) {
	eachFamily(t, func(t *testing.T, precision kernels.Precision) {
		kerneltest.Run(t, open(t, Options{Precision: precision, Threads: 2}))
	})
}

func TestThreadsChangeNoBit(t *testing.T) {
	kerneltest.SameBits(t, open(t, Options{Threads: 1}), open(t, Options{Threads: 7}))
}

func TestClose(t *testing.T) { kerneltest.RunClose(t, open(t, Options{Threads: 3})) }
