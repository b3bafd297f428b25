package main

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"gorgonia.org/tensor"

	"github.com/espalier/espalier/internal/element"
	"github.com/espalier/espalier/internal/testbed"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/nn"
	"github.com/espalier/espalier/nn/safetensors"
)

func TestMain(m *testing.M) { testbed.Main(m) }

// The file is PyTorch's answer in float64, from bench/labels_peer.py, which describes it.
func TestTheLossGradientsAndAttentionArePyTorchs(t *testing.T) {
	file, err := safetensors.Open("testdata/parity.safetensors")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, file.Close()) })
	batch := make([]nn.Example, 5)
	for i := range batch {
		batch[i].Tokens = map[string][]int32{}
		for _, input := range []string{"words", "labels"} {
			stored, err := file.Bytes(fmt.Sprint(input, "/", i))
			require.NoError(t, err)
			batch[i].Tokens[input] = element.View[int32](stored)
		}
	}
	testbed.OnEach(t, kernels.FP32, func(t *testing.T, dev kernels.Device) {
		for _, kind := range []string{"dense", "masked"} {
			t.Run(kind, func(t *testing.T) { compare(t, dev, file, kind, batch) })
		}
	})
}

func compare(t *testing.T, dev kernels.Device, file *safetensors.File, kind string, batch []nn.Example) {
	floats := func(name string) []float32 {
		values, err := file.Float32s(name)
		require.NoError(t, err)
		return values
	}
	m, capacity := newModel(shape{Words: 29, Width: 10, Filters: 21, Window: 3, Labels: 13}), nn.Capacity{}.Cover(batch)
	session := nn.NewSession(dev, m.Parameters(), nn.Options{Optimizer: nn.SGD{}})
	graph := session.Graph(nn.GraphOptions{Capacity: capacity, Training: true})
	loss, weights := m.Loss(graph), m.weights(session, capacity)
	graph.Backward(loss)
	testbed.Start(t, session)
	want := map[string][]float32{"loss": floats(kind + "/loss"), "attention": floats(kind + "/weights")}
	for _, p := range m.Parameters().All() {
		size := tensor.WithShape(p.Shape()...)
		require.NoError(t, session.SetWeights(p, tensor.New(size, tensor.WithBacking(floats("start/"+p.Name())))))
		if kind == "masked" && p.IsMatrix() {
			stored, err := file.Bytes("mask/" + p.Name())
			require.NoError(t, err)
			kept := make([]bool, len(stored))
			for i, bit := range stored {
				kept[i] = bit == 1
			}
			require.NoError(t, session.SetMask(p, tensor.New(size, tensor.WithBacking(kept))))
		}
		want[p.Name()] = floats(kind + "/grad/" + p.Name())
	}

	require.NoError(t, graph.Run(batch))
	total, err := loss.Take().Wait()
	require.NoError(t, err)
	got := testbed.Collect(t, session, session.Gradient)
	got["loss"] = []float32{float32(total.Mean())}
	for label, example := range batch {
		attention, err := weights.run(nn.Example{Tokens: map[string][]int32{"words": example.Tokens["words"], "labels": {int32(label)}}})
		require.NoError(t, err)
		got["attention"] = append(got["attention"], attention...)
	}
	testbed.RequireNear(t, want, got, 1e-5, 0)
}
