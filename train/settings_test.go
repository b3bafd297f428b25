package train_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/espalier/espalier/nn/transformer"
	"github.com/espalier/espalier/train"
)

func TestARunDoesNotResumeWithOtherParametersFrozen(t *testing.T) {
	dev, j := openCPU(t), newJob(t.TempDir())
	j.run(t, dev, 2)
	model := transformer.New(j.model)
	model.Parameters().Find("embed.weight").Freeze()
	_, err := train.New(dev, model, j.source, j.Config)
	require.ErrorContains(t, err, `frozen parameters: was not set, now ["embed.weight"]`)
}

func TestAScorerCannotHideTheValidationLoss(t *testing.T) {
	dev, j := openCPU(t), newJob("")
	for name, want := range map[string]string{"loss": "a valid_loss of their own", "nll_loss": "rename it", "bleu": `"bleu" is nil`} {
		j.Scorers = map[string]train.Scorer{name: nil}
		_, err := j.open(dev)
		assert.ErrorContains(t, err, want)
	}
}
