package main

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/espalier/espalier/internal/rundir"
)

func TestPruneCalibratesByDefault(t *testing.T) {
	u := newUser(t).withModels().withLabels()
	said := u.run("prune llama own --sparsity 0.5")
	assert.Regexp(t, `(?s)writes its own.*writing \d+/.*measuring 4/4.*fitting 4/4`, said.stderr)
	assert.Regexp(t, `loss on held-out text: \d\.\d+ before, \d\.\d+ after.*\nsize .* before, .* after\nown: sparsity 50\.0%`, said.stdout)
	assert.NoDirExists(t, u.path("own.partial"))

	report := u.json("prune distilbert out.safetensors --pattern 2:4 --method sparsegpt --calibration labels.csv")
	assert.Equal(t, []any{"sparsegpt", 0.5}, []any{report["method"], report["sparsity"]})
	assert.Less(t, report["export_bytes"].(object)["after"], report["export_bytes"].(object)["before"])
	assert.Positive(t, u.json("prune t5 out --sparsity 0.5 --dry-run --device cuda:sm_75")["total_bytes"])
	assert.Contains(t, u.run("prune llama/model.safetensors bare.safetensors --sparsity 0.5").stderr, "name its folder")

	u.write("empty.txt", "\n")
	require.NoError(t, os.Mkdir(u.path("mine.partial"), 0o700))
	u.write("mine.partial/notes.txt", "mine")
	for line, words := range map[string]string{
		"prune t5 out --sparsity 0.5":                                                  "--calibration FILE",
		"prune bert out --sparsity 0.5 --calibration empty.txt":                        "has no text",
		"prune bert out --sparsity 0.5 --calibration missing.txt":                      "missing.txt",
		"prune llama mine --sparsity 0.5":                                              "holds notes.txt",
		"prune llama out --sparsity 0.5 --method best":                                 "choose from auto",
		"prune llama out --sparsity 0.5 --method magnitude --calibration text.txt":     "reads no text",
		"prune llama out --sparsity 0.5 --method magnitude --context 8":                "--context would have no effect",
		"prune llama out --sparsity 0.5 --method wanda --scope global":                 "same share of each matrix",
		"prune llama out --sparsity 0.5 --method admm --criterion random":              "only for the method magnitude",
		"prune llama out --sparsity 0.5 --include *":                                   "model.embed_tokens.weight is not a matrix inside",
		"prune llama out --sparsity 0.5 --context 65":                                  "only 64 positions",
		"prune llama out --sparsity 0.5 --prefix x":                                    "--prefix would have no effect",
		"prune conv.safetensors out.safetensors --sparsity 0.5 --method auto":          "holds only weights",
		"prune conv.safetensors out.safetensors --sparsity 0.5 --calibration text.txt": "holds only weights",
		"shrink llama out":                                                                        "nothing would be removed",
		"shrink llama out --sparsity 0.99":                                                        "no smaller model",
		"shrink gpt2 out --remove-heads 1":                                                        "cannot lose heads",
		"shrink llama out --remove-layers 2":                                                      "must keep one",
		"recover own out --text text.txt":                                                         "--teacher MODEL",
		"train --init llama --text text.txt --out out --method admm":                              "--method would have no effect",
		"train --text text.txt --out out --sparsity 0.5 --method admm":                            "give --init",
		"train --init llama --text text.txt --out out --sparsity 0.5 --method admm --prune-end 2": "and no schedule",
		"sweep --init llama --methods admm --valid-text text.txt --out out --steps 2":             "--steps would have no effect",
	} {
		assert.Contains(t, u.refused(line), words)
	}
}

func TestOwnTranslatorsCalibrateAndShrink(t *testing.T) {
	u := newUser(t)
	u.write("post.toml", "[model]\npost_norm = true\n")
	var pairs strings.Builder
	for i, source := range strings.Split(u.read("train.src"), "\n")[:200] {
		pairs.WriteString(source + "\t" + strings.Split(u.read("train.tgt"), "\n")[i] + "\n")
	}
	u.write("pairs.tsv", pairs.String())
	u.run(training + "--steps 150 --dropout 0 --config post.toml --out dense")
	loss := func(name string) float64 {
		return u.json("eval --src test.src --tgt test.tgt " + name)["nll_loss"].(float64)
	}
	u.run("prune dense magnitude.safetensors --sparsity 0.7 --method magnitude")
	u.run("prune dense pairs.safetensors --sparsity 0.7 --calibration pairs.tsv")
	u.run("prune dense sources.safetensors --sparsity 0.7 --calibration train.src")
	u.run("shrink dense small.safetensors --sparsity 0.2 --calibration pairs.tsv")
	dense := loss("dense")
	harm := loss("magnitude.safetensors") - dense
	for _, name := range []string{"pairs", "sources", "small"} {
		assert.Less(t, loss(name+".safetensors")-dense, harm/3, name)
	}

	u.run("recover magnitude.safetensors recovered.safetensors --teacher dense --corpus pairs.tsv --tokens 12800 --batch-tokens 128 --lr 0.003")
	assert.Less(t, loss("recovered.safetensors")-dense, harm/2)
	assert.Equal(t, u.masksOf("magnitude.safetensors"), u.masksOf("recovered.safetensors"))
	assert.NoDirExists(t, u.path("recovered.safetensors.partial"))
}

func TestTrainingStartsAsPruneDoes(t *testing.T) {
	u := newUser(t).withModels()
	const text = " --sparsity 0.6 --context 32 --calibration-windows 8 "
	u.run("prune qwen2 pruned --calibration text.txt" + text)
	for out, more := range map[string]string{"run": "", "ranks": " --devices cpu,cpu"} {
		said := u.run("train --init qwen2 --text text.txt --batch-tokens 64 --steps 2 --out " + out + text + more).stderr
		assert.Equal(t, 1, strings.Count(said, "by the method auto"))
		assert.NotContains(t, u.run("train --steps 4 --out "+out+more).stderr, "calibration")
		assert.Equal(t, u.masksOf("pruned"), u.masksOf(out))
		assert.Empty(t, u.glob(out+"/.calib*"))
	}
	assert.Contains(t, u.run("train --init qwen2 --text text.txt --steps 10 --out old --sparsity 0.6 --method magnitude").stderr, "schedule cubic")
}

func TestASweepComparesMethods(t *testing.T) {
	u := newUser(t).withModels()
	const flags = "sweep --init llama --calibration text.txt --valid-text text.txt --sparsities 0,0.5 "
	runs := u.json(flags + "--methods magnitude,wanda,auto --out once")["runs"].([]any)
	require.Len(t, runs, 4)
	u.run("prune llama alone.safetensors --sparsity 0.5 --calibration text.txt")
	assert.Equal(t, "auto", runs[1].(object)["criterion"])
	assert.Equal(t, u.json("eval alone.safetensors --text text.txt")["perplexity"], runs[1].(object)["figures"].(object)["valid_ppl"])
	assert.Contains(t, u.read("once/curve.svg"), "wanda, module")
	u.run("report once --out once.html")
	assert.Contains(t, u.read("once.html"), "wanda, module")
	assert.Equal(t, "pruning admm-module-0.5-seed1\nscoring admm-module-0.5-seed1\n", u.run(flags+"--methods admm,auto --out once --dry-run").stdout)
	assert.Contains(t, u.expect(statusBadInput, flags+"--methods auto --out once --calibration-windows 2", "").stderr, "calibration-windows: was not set")

	const trained = flags + "--methods magnitude,sparsegpt --text text.txt --steps 4 --batch-tokens 64 --out trained"
	assert.Len(t, u.json(trained)["runs"], 3)
	assert.Contains(t, u.read("trained/sparsegpt-module-0.5-seed1/log.txt"), "by the method sparsegpt")
	assert.Contains(t, u.read("trained/magnitude-module-0.5-seed1/log.txt"), "schedule cubic")
	assert.Contains(t, u.run(trained+" --dry-run").stdout, "nothing is left")
}

func TestASweepThatDoesNotTrainRefusesWhatOnlyTrainingReads(t *testing.T) {
	u := newUser(t).withModels()
	const line = "sweep --init llama --methods wanda --valid-text text.txt --out out --dry-run "
	u.write("pruned.toml", "[pruned]\npattern = \"2:4\"\n")
	u.write("model.toml", "[model]\nlayers = 1\n")
	u.write("plain.toml", "pattern = \"2:4\"\n")
	assert.Contains(t, u.refused(line+"--config pruned.toml"), "[pruned] of --config would have no effect")
	assert.Contains(t, u.refused(line+"--config model.toml"), "[model] of --config would have no effect")
	assert.Contains(t, u.refused(line+"--distill"), "--distill would have no effect")
	assert.Contains(t, u.run(line+"--config plain.toml --seed 2 --threads 1").stdout, "pruning wanda-module-0.5-seed2")
}

func TestRecoverKeepsAFileThatAppearsWhileItTrains(t *testing.T) {
	u := newUser(t).withModels()
	require.NoError(t, syscall.Mkfifo(u.path("pipe.txt"), 0o600))
	text := u.read("text.txt")
	go func() {
		// The pipe opens once recover reads it, which is after its first check of the output.
		pipe, err := os.OpenFile(u.path("pipe.txt"), os.O_WRONLY, 0)
		if assert.NoError(t, err) {
			assert.NoError(t, os.WriteFile(u.path("out.safetensors"), []byte("mine"), 0o600))
			_, err = pipe.WriteString(text)
			assert.NoError(t, errors.Join(err, pipe.Close()))
		}
	}()
	said := u.expect(statusBadInput, "recover llama out.safetensors --teacher llama --text pipe.txt --tokens 128 --batch-tokens 64", "")
	assert.Contains(t, said.stderr, "--overwrite")
	assert.Equal(t, "mine", u.read("out.safetensors"))
}

func TestASweepKnowsShardsByTheirContent(t *testing.T) {
	folder := t.TempDir()
	identity := func(last string) string {
		for name, content := range map[string]string{"model-1-of-2.safetensors": "first", "model-2-of-2.safetensors": last} {
			require.NoError(t, os.WriteFile(filepath.Join(folder, name), []byte(content), 0o600))
		}
		found, err := (&sweepPlanner{identities: map[string]string{}}).identify(folder)
		require.NoError(t, err)
		return found
	}
	first := identity("second")
	assert.Equal(t, first, identity("second"))
	assert.NotEqual(t, first, identity("changed"))
}

func TestARefusedRunLeavesTheOthersCalibration(t *testing.T) {
	u := newUser(t).withModels()
	lock, err := rundir.Open(u.path("run"))
	require.NoError(t, err)
	defer func() { require.NoError(t, lock.Close()) }()
	u.write("run/.calibrated.safetensors", "the other run's")
	const command = "train --init qwen2 --text text.txt --batch-tokens 64 --steps 2 --out run --overwrite --sparsity 0.6 --context 32"
	assert.Contains(t, u.expect(statusBadInput, command, "").stderr, "another run is writing")
	assert.Equal(t, "the other run's", u.read("run/.calibrated.safetensors"))
}
