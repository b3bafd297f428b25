package model

import (
	"context"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/espalier/espalier/internal/testbed"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/kernels/device"
	"github.com/espalier/espalier/nn"
	"github.com/espalier/espalier/nn/family"
	"github.com/espalier/espalier/nn/llama"
	"github.com/espalier/espalier/nn/safetensors"
	"github.com/espalier/espalier/prune"
	"github.com/espalier/espalier/prune/calibrate"
	"github.com/espalier/espalier/train/checkpoint"
)

var calibratingMethods = []calibrate.Method{calibrate.Wanda, calibrate.SparseGPT, calibrate.ADMM, calibrate.Auto}

func someText(t *testing.T) Calibration {
	c := Calibration{Text: awkward("text.txt"), Windows: 20}
	c.Context, c.CacheDir = 24, t.TempDir()
	return c
}

func mustSample(t *testing.T, m *Model, c Calibration) sample {
	s, err := m.sample(t.Context(), cpu(t), c, 0, 0)
	require.NoError(t, err)
	return s
}

// logits runs a whole model at once. One without a head gives none.
func logits(t *testing.T, m *Model, examples []nn.Example) ([]float32, nn.LossTotal) {
	session := nn.NewSession(cpu(t), m.Network.Parameters(), nn.Options{})
	g := session.Graph(nn.GraphOptions{Capacity: nn.Capacity{}.Cover(examples)})
	loss := m.Network.Loss(g)
	output := loss.Logits().Output()
	testbed.Start(t, session)
	require.NoError(t, session.LoadModel(m.Weights))
	require.NoError(t, g.Run(examples))
	values, err := output.Read()
	require.NoError(t, err)
	total, err := loss.Take().Wait()
	require.NoError(t, err)
	return values.Float32s(), total
}

// distance is how far a model's logits are from those of another.
func distance(t *testing.T, from, to *Model, examples []nn.Example) (squares float64) {
	want, _ := logits(t, from, examples)
	got, _ := logits(t, to, examples)
	for i := range want {
		squares += math.Pow(float64(want[i]-got[i]), 2)
	}
	return math.Sqrt(squares / float64(len(want)))
}

func eachVariant(t *testing.T, test func(t *testing.T, m *Model, hasHead bool)) {
	entries, err := os.ReadDir(variant(""))
	require.NoError(t, err)
	for _, entry := range entries {
		t.Run(entry.Name(), func(t *testing.T) { test(t, mustOpen(t, variant(entry.Name())), entry.Name() != "bert-masked") })
	}
}

func TestAModelInPartsHasTheLossOfTheWhole(t *testing.T) {
	eachVariant(t, func(t *testing.T, m *Model, hasHead bool) {
		examples := mustSample(t, m, someText(t)).examples
		got, err := calibrate.Loss(t.Context(), cpu(t), m.Network, m.Weights, examples, 0)
		if !hasHead {
			require.ErrorContains(t, err, "no head")
			return
		}
		require.NoError(t, err)
		_, want := logits(t, m, examples)
		assert.InEpsilon(t, want.NLL/float64(want.Tokens), got, 1e-5)
	})
}

func TestEveryMethodPrunesEveryFamily(t *testing.T) {
	eachVariant(t, func(t *testing.T, m *Model, hasHead bool) {
		methods, moved := []calibrate.Method{calibrate.Auto, calibrate.Magnitude}, map[calibrate.Method]float64{}
		if slices.Contains([]string{"llama", "gpt2", "t5", "marian", "distilbert"}, filepath.Base(t.Name())) { // one of each family
			methods = append(methods, calibrate.Wanda, calibrate.SparseGPT, calibrate.ADMM)
		}
		for _, method := range methods {
			options := PruneOptions{Sparsity: 0.5, Method: method}
			if method != calibrate.Magnitude {
				options.Calibration = someText(t)
			}
			got, report, err := Prune(t.Context(), cpu(t), m, options)
			require.NoError(t, err)
			assert.Equal(t, 0.5, report.Sparsity, method)
			assert.Equal(t, hasHead && method != calibrate.Magnitude, report.Loss != nil)
			assert.Equal(t, 0.5, census(t, saved(t, got, "out", SaveOptions{})).Sparsity, method)
			for _, p := range m.Network.Parameters().All() {
				chosen := slices.ContainsFunc(report.Tensors, func(r prune.TensorReport) bool { return r.Name == p.Name() })
				assert.Equal(t, chosen, !slices.Equal(values(t, m, p.Name()), values(t, got, p.Name())), p.Name())
			}
			if hasHead {
				moved[method] = distance(t, m, got, mustSample(t, m, someText(t)).examples)
			}
		}
		for method, far := range moved {
			assert.True(t, method == calibrate.Auto || moved[calibrate.Auto] < 0.8*far, "%v", moved)
		}
	})
}

func values(t *testing.T, m *Model, name string) []float32 {
	all, err := m.Weights.Float32s(name)
	require.NoError(t, err)
	return all
}

func TestEveryDeviceCalibratesAlike(t *testing.T) {
	for _, name := range []string{"qwen2", "flan-t5", "distilbert"} {
		m, text := mustOpen(t, variant(name)), someText(t)
		text.Windows, text.Context = 2, 16
		examples := mustSample(t, m, text).examples
		moved := func(dev kernels.Device) float64 {
			got, report, err := Prune(t.Context(), dev, m, PruneOptions{Config: prune.Config{Pattern: prune.NOfM(2, 4)}, Calibration: text})
			require.NoError(t, err)
			assert.Equal(t, 0.5, report.Sparsity)
			return distance(t, m, got, examples)
		}
		want := moved(cpu(t))
		for _, device := range testbed.BF16Devices() {
			assert.InEpsilon(t, want, moved(testbed.Open(t, device, kernels.BF16)), 0.5, "%s on %s", name, device)
		}
	}
}

func TestOverridesCapsAndScopesHoldInCalibration(t *testing.T) {
	m := mustOpen(t, variant("llama"))
	shares := func(config prune.Config) map[string]float64 {
		_, report, err := Prune(t.Context(), cpu(t), m, PruneOptions{Sparsity: 0.5, Config: config, Calibration: someText(t)})
		require.NoError(t, err)
		all := map[string]float64{}
		for _, tensor := range report.Tensors {
			all[strings.TrimPrefix(tensor.Name, "model.layers.")] = tensor.Sparsity
		}
		return all
	}
	highest := func(all map[string]float64) (most float64) {
		for _, share := range all {
			most = max(most, share)
		}
		return most
	}
	assert.Greater(t, highest(shares(prune.Config{})), 0.55)
	assert.Equal(t, 0.5, highest(shares(prune.Config{Scope: prune.Module})))
	assert.LessOrEqual(t, highest(shares(prune.Config{Cap: 0.52})), 0.52)
	got := shares(prune.Config{Exclude: []string{"*.k_proj.*"}, Overrides: []prune.Override{{Name: "*.down_proj.*", Sparsity: 0.25}}})
	assert.Equal(t, 0.25, got["1.mlp.down_proj.weight"])
	assert.NotContains(t, got, "0.self_attn.k_proj.weight")
}

func TestCalibrationResumesToTheSameBits(t *testing.T) {
	for _, method := range []calibrate.Method{calibrate.ADMM, calibrate.Auto} {
		m, options := mustOpen(t, variant("t5")), PruneOptions{Sparsity: 0.6, Method: method, Calibration: someText(t)}
		var notices []string
		run := func(stopAt int) (string, error) {
			ctx, stop := context.WithCancel(t.Context())
			defer stop()
			options.Calibration.OnNotice = func(text string) { notices = append(notices, text) }
			options.Calibration.OnProgress = func(p calibrate.Progress) {
				if p.Stage == "fitting" && p.Done == stopAt {
					stop()
				}
			}
			got, _, err := Prune(ctx, cpu(t), m, options)
			if err != nil {
				return "", err
			}
			content, err := os.ReadFile(saved(t, got, "out.safetensors", SaveOptions{}))
			return string(content), err
		}
		want, err := run(0)
		require.NoError(t, err)
		options.Calibration.Dir = filepath.Join(t.TempDir(), "work")
		for _, stopAt := range []int{3, 6} {
			_, err = run(stopAt)
			require.ErrorIs(t, err, context.Canceled)
		}
		got, err := run(0)
		require.NoError(t, err)
		assert.True(t, want == got, method)
		assert.Contains(t, strings.Join(notices, "\n"), "has 6 of the 7 sublayers")

		options.Sparsity = 0.3
		got, err = run(0)
		require.NoError(t, err)
		assert.True(t, want != got)
		assert.Contains(t, notices[len(notices)-1], "starts again")

		mine := filepath.Join(options.Calibration.Dir, "notes.txt")
		require.NoError(t, os.WriteFile(mine, nil, 0o600))
		_, err = run(0)
		require.ErrorContains(t, err, "holds notes.txt")
		require.NoError(t, calibrate.Discard(options.Calibration.Dir))
		left, err := filepath.Glob(filepath.Join(options.Calibration.Dir, "*"))
		require.NoError(t, err)
		assert.Equal(t, []string{mine}, left)
	}
}

func TestALanguageModelWritesItsOwnText(t *testing.T) {
	m := mustOpen(t, variant("llama"))
	text := mustSample(t, m, Calibration{Windows: 66})
	require.Len(t, text.examples, 66)
	require.Len(t, text.heldOut, heldOutWindows)
	assert.NotEqual(t, text.examples[0], text.examples[35], "each round has seeds of its own")
	// Text that is drawn from a model has a loss of the model's entropy.
	all, total := logits(t, m, text.examples)
	entropy := 0.0
	for row := range slices.Chunk(all, m.Network.Shape().Vocab) {
		var sum, weighted float64
		for _, logit := range row {
			sum, weighted = sum+math.Exp(float64(logit)), weighted+math.Exp(float64(logit))*float64(logit)
		}
		entropy += math.Log(sum) - weighted/sum
	}
	assert.InEpsilon(t, entropy, total.NLL, 0.02)

	_, _, err := Prune(t.Context(), cpu(t), mustOpen(t, variant("bert")), PruneOptions{Sparsity: 0.5})
	assert.ErrorContains(t, err, "--calibration FILE")
	assert.ErrorContains(t, err, "--method magnitude")
}

func TestCalibrationHoldsNoMoreThanItsPlan(t *testing.T) {
	for _, method := range calibratingMethods {
		m, dev := mustOpen(t, variant("mistral")), cpu(t)
		options := PruneOptions{Sparsity: 0.5, Method: method, Calibration: someText(t)}
		plan, err := PlanPrune(dev, m, options)
		require.NoError(t, err)
		_, _, err = Prune(t.Context(), dev, m, options)
		require.NoError(t, err)
		memory, err := dev.Memory()
		require.NoError(t, err)
		assert.LessOrEqual(t, memory.Peak, plan.Device, method)
		assert.Zero(t, memory.InUse)

		options.MemoryLimit = plan.Total - plan.Device/2
		_, _, err = Prune(t.Context(), dev, m, options)
		assert.ErrorAs(t, err, new(*kernels.OutOfMemoryError))
	}
}

func TestA7BLlamaPlansWithin8GiB(t *testing.T) {
	m := newModel(&checkpoint.Model{})
	m.Network = llama.New(llama.Config{
		Sizes:    family.Sizes{Vocab: 32000, Context: 4096, Width: 4096, Hidden: 11008, Layers: 32, Heads: 32, Untied: true},
		KeyHeads: 32, HeadWidth: 128, Epsilon: 1e-5, Activation: "silu", Rotary: llama.Rotary{Theta: 10000},
	})
	target, err := device.Describe("cuda:sm_75")
	require.NoError(t, err)
	for _, method := range calibratingMethods {
		options := PruneOptions{Sparsity: 0.5, Method: method}
		options.Calibration.Context = 2048
		plan, err := PlanPrune(target, m, options)
		require.NoError(t, err)
		assert.Less(t, plan.Total, int64(8<<30), method)
		assert.Greater(t, plan.Total, int64(4*3*4096*11008), "it holds a feed-forward block")
	}
}

func TestShrinkingGivesAnOrdinarySmallerModel(t *testing.T) {
	eachVariant(t, func(t *testing.T, m *Model, hasHead bool) {
		shrink := func(goal calibrate.ShrinkGoal) (*Model, ShrinkReport, error) {
			got, report, err := Shrink(t.Context(), cpu(t), m, ShrinkOptions{ShrinkGoal: goal, Calibration: someText(t)})
			if err != nil {
				return nil, report, err
			}
			reopened := mustOpen(t, saved(t, got, "out", SaveOptions{}))
			assert.Equal(t, got.Network.Shape(), reopened.Network.Shape())
			assert.Zero(t, reopened.MasksFromZeros)
			return reopened, report, nil
		}
		got, report, err := shrink(calibrate.ShrinkGoal{Sparsity: 0.1})
		require.NoError(t, err)
		assert.GreaterOrEqual(t, report.Sparsity, 0.1)
		assert.Less(t, report.Weights.After, report.Weights.Before)
		if hasHead {
			examples := mustSample(t, m, someText(t)).examples
			half, _ := pruned(t, m.names[0], 0.5, prune.Config{})
			assert.Less(t, distance(t, m, got, examples), distance(t, m, half, examples))
		}
		if _, report, err := shrink(calibrate.ShrinkGoal{Layers: new(1), Heads: new(0)}); err == nil {
			assert.Less(t, report.Layers.After, report.Layers.Before)
			assert.Equal(t, report.Hidden.Before, report.Hidden.After)
		} else {
			assert.Regexp(t, "must keep one|differ in how many tokens", err.Error())
		}
	})
}

// withZeroedColumns returns a model in which some heads and neurons add nothing to the residual stream.
func withZeroedColumns(t *testing.T, m *Model, columns map[string][2]int) *Model {
	var tensors []safetensors.Tensor
	for _, p := range m.Network.Parameters().All() {
		all := values(t, m, p.Name())
		for pattern, span := range columns {
			for row := range slices.Chunk(all, p.Shape()[len(p.Shape())-1]) {
				if prune.Match(pattern, p.Name()) {
					clear(row[span[0]:span[1]])
				}
			}
		}
		tensors = append(tensors, safetensors.Float32Tensor(p.Name(), p.Shape(), all))
	}
	weights, err := m.Weights.Derive(tensors)
	require.NoError(t, err)
	return m.withWeights(weights)
}

func TestShrinkingFindsWhatDoesNothing(t *testing.T) {
	for name, c := range map[string]struct {
		idle map[string][2]int
		goal calibrate.ShrinkGoal
		want family.Cut
	}{
		"t5": {
			map[string][2]int{"encoder.*.o.weight": {8, 16}, "decoder.*.o.weight": {0, 8}, "*.wo.weight": {3, 9}},
			calibrate.ShrinkGoal{Sparsity: 0.305, Heads: new(1)}, family.Cut{Heads: 1, Neurons: 6},
		},
		"llama": {
			map[string][2]int{"*.0.*.o_proj.weight": {0, 8}, "*.1.*.o_proj.weight": {8, 16}},
			calibrate.ShrinkGoal{Sparsity: 0.13}, family.Cut{Heads: 1},
		},
		"qwen3": {
			map[string][2]int{"*.0.*.o_proj.weight": {0, 32}, "*.0.*.down_proj.weight": {0, 24}},
			calibrate.ShrinkGoal{Sparsity: 0.5}, family.Cut{Layers: 1},
		},
	} {
		m := withZeroedColumns(t, mustOpen(t, variant(name)), c.idle)
		got, _, err := Shrink(t.Context(), cpu(t), m, ShrinkOptions{ShrinkGoal: c.goal, Calibration: someText(t)})
		require.NoError(t, err, name)
		want, err := m.Network.Shrunk(c.want)
		require.NoError(t, err)
		assert.Equal(t, want.Shape(), got.Network.Shape(), name)
		assert.Less(t, distance(t, m, mustOpen(t, saved(t, got, "out", SaveOptions{})), mustSample(t, m, someText(t)).examples), 1e-3, name)
	}
}

func TestAFileOfOursIsPlannedWithoutItsWeights(t *testing.T) {
	whole, options := mustOpen(t, variant("llama")), PruneOptions{Sparsity: 0.5}
	want, err := PlanPrune(cpu(t), whole, options)
	require.NoError(t, err)
	m, err := Open(t.Context(), saved(t, whole, "export.safetensors", SaveOptions{}), Options{NoWeights: true})
	require.NoError(t, err)
	defer func() { require.NoError(t, m.Close()) }()
	got, err := PlanPrune(cpu(t), m, options)
	require.NoError(t, err)
	assert.Equal(t, want.Total, got.Total)
}
