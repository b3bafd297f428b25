package main

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// narrowTiny is the default preset, at a size that takes no time.
func (u *user) narrowTiny() string {
	u.write("narrow.toml", "batch_tokens = 64\nsteps = 5\nvocab = 300\n[model]\nwidth = 16\nhidden = 16\nlayers = 1\n")
	return " --src train.src --tgt train.tgt --config narrow.toml "
}

func TestTheTunedDefaultsGiveWayToAnySetting(t *testing.T) {
	u := newUser(t)
	tiny := "train" + u.narrowTiny() + "--sparsity 0.9 "
	said := u.run(tiny + "--out tuned").stderr
	for _, want := range []string{"weight decay 0.25,", "dropout 0.01,", "lr 0.003,", "lr decay inverse-sqrt-cooldown"} {
		assert.Contains(t, said, want)
	}
	for warmup, rate := range map[string]string{"6400": "0.0075", "99000": "0.015"} { // Its batches are a 32nd of the preset's.
		assert.Contains(t, u.run(tiny+"--out warm"+warmup+" --warmup "+warmup).stderr, "lr "+rate+",")
	}
	said = u.run(tiny + "--out plain --lr 0.003 --weight-decay 0 --dropout 0.1 --lr-decay inverse-sqrt").stderr
	assert.Contains(t, said, "lr 0.003, warm-up 1, adamw, weight decay 0, clip 1, dropout 0.1, label smoothing 0.1, seed 1\n")

	// A run that stored none of them, as no run of the first release did, gains none.
	require.NoError(t, os.Remove(u.path("plain/espalier.json")))
	assert.Contains(t, u.run(tiny+"--out plain --steps 6").stderr, "weight decay 0, clip 1, dropout 0.1, label smoothing 0.1, seed 1\n")
}

func TestASweepKeepsThePlainSettingsThatItLeftOut(t *testing.T) {
	u := newUser(t)
	sweeping := "sweep" + u.narrowTiny() + "--test-src test.src --test-tgt test.tgt --out grid "
	u.run(sweeping + "--sparsities 0.5 --weight-decay 0 --scale-dropout=false --lr-decay inverse-sqrt")
	assert.Len(t, u.json(sweeping + "--sparsities 0.5 --criteria magnitude,variational,l0 --penalty 0.5")["runs"], 3)
	assert.Contains(t, u.read("grid/l0-global-0.5-seed1/log.txt"), "weight decay 0, clip 1, dropout 0.1, label smoothing 0.1, seed 1\n")
	assert.Contains(t, u.run(sweeping+"--sparsities 0.5 --dry-run").stdout, "nothing is left to do")
	for _, criterion := range []string{"variational", "l0"} {
		assert.Equal(t, 0.5, u.json("inspect grid/" + criterion + "-global-0.5-seed1")["sparsity"])
	}
}

func TestALearnedCriterionResumesWhileItIsNoisy(t *testing.T) {
	u := newUser(t)
	for _, criterion := range []string{"variational", "l0"} {
		command := "train" + u.narrowTiny() + "--sparsity 0.5 --save-every 2 --criterion " + criterion + " --out " + criterion
		u.run(command)
		const last = "/checkpoints/step-00000005.safetensors"
		want := u.read(criterion + last)
		for _, name := range []string{"/model.safetensors", "/checkpoints/step-00000004.safetensors", last} {
			require.NoError(t, os.Remove(u.path(criterion+name)))
		}
		assert.Contains(t, u.run(command).stderr, "resuming after step 2")
		assert.True(t, want == u.read(criterion+last), criterion)
	}
}

func TestDistillationTrainsItsTeacherAndResumes(t *testing.T) {
	u := newUser(t)
	tiny := "train" + u.narrowTiny() + "--save-every 2 "
	said := u.run(tiny + "--sparsity 0.5 --distill --out whole").stderr
	assert.Contains(t, said, "dropout 0.05, label smoothing 0.1, seed 1, lr decay inverse-sqrt-cooldown, teacher whole/teacher with a share of 0.9")
	assert.Equal(t, 0.5, u.json("inspect whole")["sparsity"])

	u.run(tiny + "--out parts/teacher")
	assert.True(t, u.sameModel("whole/teacher", "parts/teacher"))
	for _, dir := range []string{"parts/teacher", "parts"} {
		require.NoError(t, os.Remove(u.path(dir+"/model.safetensors")))
		require.NoError(t, os.Remove(u.path(dir+"/checkpoints/step-00000005.safetensors")))
		assert.Contains(t, u.run(tiny+"--sparsity 0.5 --distill --out parts").stderr, "resuming after step 4, from "+dir+"/checkpoints")
		assert.True(t, u.sameModel("whole", "parts"))
	}
	assert.Contains(t, u.run("train --out parts").stdout, "already finished")

	for flags, words := range map[string]string{
		"": "give --sparsity", "--sparsity 0.5 --teacher whole": "its own teacher", "--sparsity 0.5 --prune-end 9": "only 5",
	} {
		assert.Contains(t, u.expect(statusBadInput, tiny+"--distill --out refused "+flags, "").stderr, words)
	}
	assert.NoDirExists(t, u.path("refused"))
}
