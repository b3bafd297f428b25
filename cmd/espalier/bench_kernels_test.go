package main

import (
	"image/png"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestBenchKernels(t *testing.T) {
	u := newUser(t)
	got := u.json("bench kernels --only /up/|^[^m]|/sweep/8x --plot speed.png" + smallBench)
	_, err := png.Decode(strings.NewReader(u.read("speed.png")))
	require.NoError(t, err)
	cases := map[any]object{}
	for _, item := range got["cases"].([]any) {
		c := item.(object)
		cases[c["name"]] = c
		assert.Contains(t, c["kernel"], got["kernels"], c["name"])
		assert.Positive(t, c["seconds"], c["name"])
		assert.Positive(t, c["share"], c["name"])
	}
	assert.Len(t, cases, 3*3+11+9*3)
	assert.EqualValues(t, 2*64*32*64, cases["matmul_weight_grad/up/64x32x64/unstructured@0.9"]["flops"])

	for flags, message := range map[string]string{
		"--only (":                    "missing closing )",
		"--only nothing":              "matches no case; their names are like matmul/qkv/",
		"--only adamw --plot a.png":   "leaves nothing for --plot",
		"--rehearse --plot a.png":     "no speeds",
		"--plot model.safetensors":    "must end in .png",
		"--device reference":          "cannot time its ops",
		"--batch-tokens 4 --length 8": "more than --batch-tokens",
	} {
		assert.Contains(t, u.expect(statusBadInput, "bench kernels "+flags, "").stderr, message)
	}
}

func TestProfiles(t *testing.T) {
	u := newUser(t)
	calls := map[any]float64{}
	step := u.json("bench step --steps 2 --untimed-steps 1 --profile --sparsity 0.5 --pattern block:16x16" + smallBench)
	for _, line := range step["profile"].([]any) {
		calls[line.(object)["op"]] += line.(object)["calls"].(float64)
	}
	assert.EqualValues(t, 2, calls["adamw"])
	assert.InDelta(t, 0.5, step["sparsity"], 0.05)
	assert.Contains(t, u.expect(statusBadInput, "bench step --pattern 2:4", "").stderr, "without --sparsity")

	table := u.run("train --src train.src --tgt train.tgt --preset micro --vocab 300 --batch-tokens 48 --steps 3 --out run --profile").stdout
	assert.Regexp(t, `adamw +│[^│]+│ +3 │.* GB/s`, table)
	assert.Regexp(t, `matmul .* GFLOP/s`, table)
}
