package model

import (
	"encoding/json"
	"errors"
	"maps"
	"math"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/espalier/espalier/internal/testbed"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/nn"
	"github.com/espalier/espalier/nn/decode"
	"github.com/espalier/espalier/nn/family"
	"github.com/espalier/espalier/nn/safetensors"
	"github.com/espalier/espalier/prune"
)

var variants = strings.Fields("gpt2 llama llama-biases mistral qwen2 qwen3 t5 flan-t5 marian bert distilbert")

// expected returns a batch, and the logits and gradients that transformers gave for it.
func expected(t *testing.T, name string) (batch []nn.Example, tensors map[string]stored) {
	tensors, metadata := readTensors(t, filepath.Join("testdata/expected", name+".safetensors"))
	var inputs []map[string][]int32
	require.NoError(t, json.Unmarshal([]byte(metadata["batch"]), &inputs))
	for i, tokens := range inputs {
		batch = append(batch, nn.Example{ID: int64(i), Tokens: tokens})
	}
	return batch, tensors
}

// logitsOf runs a model on a batch, without a cache.
func logitsOf(t *testing.T, dev kernels.Device, m *Model, batch []nn.Example) []float32 {
	session := nn.NewSession(dev, m.Network.Parameters(), nn.Options{})
	g := session.Graph(nn.GraphOptions{Capacity: nn.Capacity{}.Cover(batch)})
	output := m.Network.Loss(g).Logits().Output()
	require.NoError(t, errors.Join(session.Start(), session.LoadModel(m.Weights), g.Run(batch)))
	logits, err := output.Read()
	require.NoError(t, errors.Join(err, session.Close()))
	return logits.Float32s()
}

func TestLogitsAndGradientsAreThoseOfTransformers(t *testing.T) {
	for _, name := range variants {
		t.Run(name, func(t *testing.T) {
			batch, want := expected(t, name)
			testbed.OnEach(t, kernels.FP32, func(t *testing.T, dev kernels.Device) {
				m := mustOpen(t, variant(name))
				assert.InDeltaSlice(t, want["logits"].values, logitsOf(t, dev, m, batch), 1e-4)

				set := m.Network.Parameters()
				session := nn.NewSession(dev, set, nn.Options{Optimizer: nn.SGD{}})
				g := session.Graph(nn.GraphOptions{Capacity: nn.Capacity{}.Cover(batch), Recompute: true})
				g.Backward(m.Network.Loss(g))
				require.NoError(t, errors.Join(session.Start(), session.LoadModel(m.Weights), g.Run(batch)))
				var gradients []safetensors.Tensor
				for _, p := range set.All() {
					read := session.Gradient
					if p.Frozen() {
						read = session.Weights
					}
					gradient, err := read(p)
					require.NoError(t, err)
					gradients = append(gradients, safetensors.Float32Tensor(p.Name(), p.Shape(), gradient.Float32s()))
				}
				require.NoError(t, session.Close())

				// Saved as weights, the gradients have the names and the shapes that transformers gives them.
				got, _ := readTensors(t, filepath.Join(saved(t, m.withWeights(testbed.Saved(t, gradients)), "folder", SaveOptions{}), weightsFile))
				maps.DeleteFunc(got, func(name string, _ stored) bool { return set.Find(name) != nil && set.Find(name).Frozen() })
				require.Len(t, got, len(want)-1)
				for tensor, gradient := range got {
					assert.InDeltaSlice(t, want[tensor].values, gradient.values, 1e-4, tensor)
				}
			})
		})
	}
}

func TestDecodingWithACacheGivesTheSameTokens(t *testing.T) {
	for _, name := range variants {
		m := mustOpen(t, variant(name))
		batch, want := expected(t, name)
		shape := m.Network.Shape()
		t.Run(name, func(t *testing.T) {
			testbed.OnEach(t, kernels.FP32, func(t *testing.T, dev kernels.Device) {
				switch tokens := batch[0].Tokens; shape.Task {
				case family.Generate:
					generator, err := decode.NewGenerator(dev, m.Network.(decode.Model), m.Weights, decode.GeneratorOptions{})
					require.NoError(t, err)
					for _, length := range []int{7, 8, 13, 1} {
						got, err := generator.Logits(tokens["input"][:length])
						require.NoError(t, err)
						assert.InDeltaSlice(t, want["logits"].values[(length-1)*shape.Vocab:][:shape.Vocab], got, 1e-4)
					}
					require.NoError(t, generator.Close())
				case family.Translate:
					translator, err := decode.New(dev, m.Network.(decode.Model), m.Weights, decode.Options{MaxLength: 8, MaxOutput: 1, BatchTokens: 16})
					require.NoError(t, err)
					source := tokens["source"][:6]
					got, err := translator.Translate(t.Context(), [][]int32{source})
					require.NoError(t, errors.Join(err, translator.Close()))
					require.NotEmpty(t, got[0])
					_, end := m.Network.(interface{ Ends() (begin, end int32) }).Ends()
					logits := logitsOf(t, dev, m, []nn.Example{{Tokens: map[string][]int32{"source": append(slices.Clip(source), end), "target": got[0]}}})
					for at, token := range got[0] {
						row := logits[at*shape.Vocab:][:shape.Vocab]
						assert.InDelta(t, slices.Max(row), row[token], 1e-4)
					}
				case family.Classify:
					classifier, err := decode.NewClassifier(dev, m.Network.(family.Classifier), m.Weights, 16, 0)
					require.NoError(t, err)
					got, err := classifier.LogProbabilities(t.Context(), [][]int32{tokens["input"], batch[1].Tokens["input"]})
					require.NoError(t, errors.Join(err, classifier.Close()))
					logits := want["logits"].values
					assert.InDelta(t, logits[5]-logits[3], got[1][2]-got[1][0], 1e-4)
					assert.InDelta(t, 1, math.Exp(got[0][0])+math.Exp(got[0][1])+math.Exp(got[0][2]), 1e-9)
				}
			})
		})
	}
}

func TestAFolderComesBackAsItWas(t *testing.T) {
	for _, name := range append(slices.Clip(variants), "bert-masked") {
		t.Run(name, func(t *testing.T) {
			m := mustOpen(t, variant(name))
			want, _ := readTensors(t, filepath.Join(variant(name), weightsFile))
			for _, route := range []*Model{m, mustOpen(t, saved(t, m, "compact.safetensors", SaveOptions{}))} {
				dir := saved(t, route, "new/folder", SaveOptions{})
				got, _ := readTensors(t, filepath.Join(dir, weightsFile))
				assert.Equal(t, want, got)
				back := mustOpen(t, dir)
				assert.Equal(t, m.Files, back.Files)
				assert.Equal(t, safetensors.BF16, back.DType)
			}
			wide := mustOpen(t, saved(t, m, "folder", SaveOptions{DType: safetensors.F32}))
			assert.Equal(t, safetensors.F32, wide.DType)
			assert.Contains(t, string(wide.Files[configFile]), `"dtype": "float32"`)
		})
	}
}

func TestOnlyTheBlocksArePrunedByDefault(t *testing.T) {
	outer := regexp.MustCompile(`embed|positions|logits_bias|shared|lm_head|relative|pooler|classifier|^cls`)
	for _, name := range append(slices.Clip(variants), "bert-masked") {
		m, report := pruned(t, variant(name), 0.5, prune.Config{})
		assert.Equal(t, 0.5, report.Sparsity, name)
		assert.Less(t, report.OverallSparsity, 0.45, name)
		for _, tensor := range census(t, saved(t, m, "folder", SaveOptions{})).Tensors {
			if len(tensor.Shape) == 2 {
				assert.Equal(t, map[bool]float64{true: 0, false: 0.5}[outer.MatchString(tensor.Name)], tensor.Sparsity, "%s: %s", name, tensor.Name)
			}
		}
	}
}

func TestTheStacksOfATranslatorMakeUpItsWholeNetwork(t *testing.T) {
	for _, name := range []string{"t5", "marian"} {
		m := mustOpen(t, variant(name))
		batch, want := expected(t, name)
		session := nn.NewSession(cpu(t), m.Network.Parameters(), nn.Options{})
		g, stacks := session.Graph(nn.GraphOptions{Capacity: nn.Capacity{}.Cover(batch)}), m.Network.Stacks()
		var x nn.Value
		for _, stack := range stacks {
			input, memory := g.Tokens(stack.Input), x
			x = stack.Embed(input)
			for _, sublayer := range slices.Concat(stack.Layers...) {
				x = sublayer(input, x, memory)
			}
			if stack.Norm != nil {
				x = stack.Norm(x)
			}
		}
		output := stacks[1].Loss(g, x).Logits().Output()
		require.NoError(t, errors.Join(session.Start(), session.LoadModel(m.Weights), g.Run(batch)))
		logits, err := output.Read()
		require.NoError(t, errors.Join(err, session.Close()))
		assert.InDeltaSlice(t, want["logits"].values, logits.Float32s(), 1e-4, name)
	}
}

type ownNetwork struct{ family.Model }

func (ownNetwork) Describe() (kind string, config any) { return "mine", nil }

func TestANetworkOfNoFamilyIsNotReconfigured(t *testing.T) {
	_, err := Reconfigure(ownNetwork{}, nil)
	assert.ErrorContains(t, err, `the kind "mine"`)
}
