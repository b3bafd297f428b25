package main

import (
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheResidentPeakIsThePlansAndUnderTheLimit(t *testing.T) {
	u := newUser(t)
	for _, name := range []string{"train.src", "train.tgt"} {
		u.write(name, strings.Repeat(u.read(name), 30))
	}
	const limit = 400 << 20
	const flags = " --src train.src --tgt train.tgt --preset micro --batch-tokens 100000 --steps 1 --out run --memory-limit 400MiB"
	plan := u.json("plan" + flags)
	require.Greater(t, plan["micro_batches"], 1.0, "the limit must be what holds the run back")

	run := u.command("train" + flags)
	output, err := run.CombinedOutput()
	require.NoError(t, err, "%s", output)
	peak, planned := run.ProcessState.SysUsage().(*syscall.Rusage).Maxrss<<10, plan["total_bytes"].(float64)
	assert.InDelta(t, planned, peak, planned/10+64<<20)
	assert.Less(t, peak, int64(limit))
	t.Logf("planned %.0f MiB, resident %d MiB", planned/(1<<20), peak>>20)
}
