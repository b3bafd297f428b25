package nearest

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestHint(t *testing.T) {
	names := []string{"--steps", "--seed", "--sparsity", "--batch-tokens"}
	for typed, want := range map[string]string{
		"--stpes":        "; did you mean --steps?",
		"-steps":         "; did you mean --steps?",
		"--SEED":         "; did you mean --seed?",
		"--sparcity":     "; did you mean --sparsity?",
		"--batch_tokens": "; did you mean --batch-tokens?",
		"--batch":        "; did you mean --batch-tokens?",
		"--beam":         "; choose from --steps, --seed, --sparsity, --batch-tokens",
	} {
		assert.Equal(t, want, Hint(typed, names), typed)
	}
}
