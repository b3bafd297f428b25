package train_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/espalier/espalier/nn"
	"github.com/espalier/espalier/nn/transformer"
	"github.com/espalier/espalier/train"
	"github.com/espalier/espalier/train/recipe"
)

func TestARunWithATeacherResumesOnlyWithThatTeacher(t *testing.T) {
	dev, master := openCPU(t), newJob(t.TempDir())
	master.model.Hidden = 32
	master.run(t, dev, 0)
	student := func() job {
		j := newJob(t.TempDir())
		j.Teacher = train.Teacher{Model: transformer.New(master.model), Path: master.Dir}
		return j
	}
	alone, whole, broken := newJob(t.TempDir()), student(), student()
	alone.run(t, dev, 0)
	whole.run(t, dev, 0)
	assert.NotEqual(t, metrics(t, alone.Dir)[0]["gnorm"], metrics(t, whole.Dir)[0]["gnorm"])

	broken.run(t, dev, 7)
	other := broken
	other.Teacher.Path = checkpointOf(master.Dir, 15)
	_, err := other.open(dev)
	require.ErrorContains(t, err, "teacher: was ")
	broken.Teacher.Path = checkpointOf(master.Dir, 20)
	broken.run(t, dev, 0)
	requireSameRun(t, whole.Dir, broken.Dir, "device_bytes") // More of a checkpoint is mapped.
}

func TestScorersAddToEachValidation(t *testing.T) {
	j, calls := newJob(t.TempDir()), 0.0
	j.Scorers = map[string]train.Scorer{
		"calls": func(*nn.Session, nn.Capacity) (func() (float64, error), error) {
			return func() (float64, error) { calls++; return calls, nil }, nil
		},
		`"odd"`: func(*nn.Session, nn.Capacity) (func() (float64, error), error) {
			return func() (float64, error) { return math.NaN(), nil }, nil
		},
	}
	j.run(t, openCPU(t), 0)
	var scores []any
	for _, line := range metrics(t, j.Dir) {
		_, hasOdd := line[`valid_"odd"`]
		assert.Equal(t, line["valid_loss"] != nil, hasOdd)
		scores = append(scores, line["valid_calls"])
	}
	assert.Equal(t, []any{nil, 1.0, nil, 2.0, 3.0}, scores)
}

func TestARecipeChecksTheStudentBeforeItTrainsTheTeacher(t *testing.T) {
	spec := recipe.Spec{Preset: "micro", Distill: true, Sparsity: 0.5}
	spec.Dir, spec.Teacher.Share = t.TempDir(), 2
	require.ErrorContains(t, recipe.Train(t.Context(), openCPU(t), spec), "--teacher-share is 2")
}
