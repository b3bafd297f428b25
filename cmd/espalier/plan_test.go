package main

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestWhatDoesNotFitExitsWithTheTable(t *testing.T) {
	u := newUser(t)
	for _, line := range []string{training + "--out run", "plan --preset base --device cuda:sm_90"} {
		got := u.expect(statusOutOfMemory, line+" --memory-limit 1MiB", "")
		for _, part := range []string{"1.00 MiB available", "weights", "optimizer state", "activations", "what would help"} {
			assert.Contains(t, got.stderr, part)
		}
	}
	assert.NoDirExists(t, u.path("run"))
}

func TestPlanIsWhatTrainAllocates(t *testing.T) {
	u := newUser(t)
	flags := training[len("train"):] + "--out run --steps 10 --sparsity 0.5"
	plan := u.json("plan" + flags)
	assert.NoDirExists(t, u.path("run"))
	u.run("train" + flags)
	assert.Equal(t, plan["device_bytes"], u.metrics("run")[0]["device_bytes"])
}

func TestPlanForAGPUThatIsNotThere(t *testing.T) {
	u := newUser(t)
	const plan = "plan --preset base --device cuda:sm_75 --memory-limit 4GiB --batch-tokens "
	split := u.json(plan + "32768")
	assert.Greater(t, split["micro_batches"], 1.0)
	assert.LessOrEqual(t, split["total_bytes"], float64(4<<30))

	largest := int(split["largest_batch_tokens"].(float64))
	assert.EqualValues(t, 1, u.json(fmt.Sprint(plan, largest))["micro_batches"])
	assert.Contains(t, u.run(fmt.Sprint(plan, largest+64)).stdout, "in 2 micro-batches")
	assert.Contains(t, u.run("plan --device cuda:sm_90").stdout, "give --memory-limit")
}
