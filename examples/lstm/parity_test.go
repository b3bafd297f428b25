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

// The file is PyTorch's answer in float64, from `bench/lstm_peer.py parity`, which describes it.
func TestTheLossAndGradientsArePyTorchs(t *testing.T) {
	file, err := safetensors.Open("testdata/parity.safetensors")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, file.Close()) })
	testbed.OnEach(t, kernels.FP32, func(t *testing.T, dev kernels.Device) {
		for _, kind := range []string{"dense", "masked"} {
			t.Run(kind, func(t *testing.T) { answers{t, file}.compare(dev, kind) })
		}
	})
}

type answers struct {
	*testing.T
	file *safetensors.File
}

func (a answers) compare(dev kernels.Device, kind string) {
	table, _ := a.file.Lookup("start/embed.weight")
	m, batch := newModel(shape{Vocab: table.Shape[0], Width: table.Shape[1], Layers: 2}), a.batch()
	session := nn.NewSession(dev, m.Parameters(), nn.Options{Optimizer: nn.SGD{}})
	graph := session.Graph(nn.GraphOptions{Capacity: nn.Capacity{}.Cover(batch), Training: true})
	loss := m.Loss(graph)
	graph.Backward(loss)
	testbed.Start(a, session)
	want := map[string][]float32{}
	for _, p := range m.Parameters().All() {
		shaped := func(values any) tensor.Tensor {
			return tensor.New(tensor.WithShape(p.Shape()...), tensor.WithBacking(values))
		}
		require.NoError(a, session.SetWeights(p, shaped(a.floats("start/"+p.Name()))))
		if kind == "masked" && p.IsMatrix() {
			var kept []bool
			for _, bit := range a.bytes("mask/" + p.Name()) {
				kept = append(kept, bit == 1)
			}
			require.NoError(a, session.SetMask(p, shaped(kept)))
		}
		want[p.Name()] = a.floats(kind + "/grad/" + p.Name())
	}

	require.NoError(a, graph.Run(batch))
	total, err := loss.Take().Wait()
	require.NoError(a, err)
	require.InDelta(a, a.floats(kind + "/loss")[0], total.Mean(), 1e-5)
	testbed.RequireNear(a, want, testbed.Collect(a, session, session.Gradient), 1e-5, 0)
}

func (a answers) batch() []nn.Example {
	batch := make([]nn.Example, 5)
	for i := range batch {
		batch[i].Tokens = map[string][]int32{}
		for _, side := range []string{"source", "target"} {
			batch[i].Tokens[side] = element.View[int32](a.bytes(fmt.Sprint(side, "/", i)))
		}
	}
	return batch
}

func (a answers) floats(name string) []float32 {
	values, err := a.file.Float32s(name)
	require.NoError(a, err)
	return values
}

func (a answers) bytes(name string) []byte {
	data, err := a.file.Bytes(name)
	require.NoError(a, err)
	return data
}
