package train_test

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/internal/testbed"
	"github.com/espalier/espalier/kernels"
)

// FuzzCheckpoint overwrites part of a checkpoint and mends its checksum, so that the change gets past that
// to the parsers. The run must then go on, or be refused as bad input.
func FuzzCheckpoint(f *testing.F) {
	sound, err := os.ReadFile("testdata/version-1/checkpoint.safetensors")
	require.NoError(f, err)
	for key, patch := range map[string]string{
		`batch\":`: `-`, `,\"step\":10,\"epoch\":`: `x`, `"parts\":`: `0`, `horizon\":`: `-1`, `epoch\":`: `9`,
		`"shape":[`: `7`, `espalier.model":"`: `[`, `\"updates\":`: `-`,
	} {
		at := bytes.Index(sound, []byte(key))
		require.Positive(f, at, key)
		f.Add(uint16(at+len(key)), []byte(patch))
	}
	dev := testbed.Open(f, "cpu", kernels.FP32)
	f.Fuzz(func(t *testing.T, at uint16, patch []byte) {
		data, body := bytes.Clone(sound), len(sound)-crc32.Size
		copy(data[int(at)%body:], patch)
		binary.BigEndian.PutUint32(data[body:], crc32.Checksum(data[:body], crc32.MakeTable(crc32.Castagnoli)))
		j := fixtureJob(t.TempDir())
		j.Steps = 14
		require.NoError(t, os.Mkdir(filepath.Join(j.Dir, "checkpoints"), 0o755))
		require.NoError(t, os.WriteFile(checkpointOf(j.Dir, 10), data, 0o600))
		trainer, err := j.open(dev)
		if err != nil {
			require.True(t, fault.IsInput(err), err)
			return
		}
		err = trainer.Run(t.Context())
		require.NoError(t, trainer.Close())
		require.NoError(t, err)
	})
}
