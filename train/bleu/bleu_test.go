package bleu

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/espalier/espalier/internal/fault"
)

// Each line that is wanted here was printed by sacreBLEU 2.6.0.
func TestKnownScores(t *testing.T) {
	for _, test := range []struct {
		translations, references []string
		want                     string
	}{
		{[]string{"The pear tree grows on the wall.", "It is pruned in winter."}, []string{"The pear tree grows against the wall.", "It is pruned in late winter."},
			"BLEU = 50.57 92.9/75.0/50.0/25.0 (BP = 0.931 ratio = 0.933 hyp_len = 14 ref_len = 15)"},
		{[]string{"a b c d"}, []string{"a b c d"},
			"BLEU = 100.00 100.0/100.0/100.0/100.0 (BP = 1.000 ratio = 1.000 hyp_len = 4 ref_len = 4)"},
		{[]string{"a b c"}, []string{"a b c"},
			"BLEU = 0.00 100.0/100.0/100.0/0.0 (BP = 1.000 ratio = 1.000 hyp_len = 3 ref_len = 3)"},
		{[]string{"a x b y c"}, []string{"a b c"},
			"BLEU = 14.06 60.0/12.5/8.3/6.2 (BP = 1.000 ratio = 1.667 hyp_len = 5 ref_len = 3)"},
		{[]string{"w x y z"}, []string{"a b c d"},
			"BLEU = 0.00 0.0/0.0/0.0/0.0 (BP = 1.000 ratio = 1.000 hyp_len = 4 ref_len = 4)"},
		{[]string{""}, []string{"a b"},
			"BLEU = 0.00 0.0/0.0/0.0/0.0 (BP = 0.000 ratio = 0.000 hyp_len = 0 ref_len = 2)"},
		{[]string{"a"}, []string{""},
			"BLEU = 0.00 0.0/0.0/0.0/0.0 (BP = 1.000 ratio = 0.000 hyp_len = 1 ref_len = 0)"},
		{[]string{"the the the the the", ""}, []string{"the cat the", "more words here"},
			"BLEU = 10.40 40.0/12.5/8.3/6.2 (BP = 0.819 ratio = 0.833 hyp_len = 5 ref_len = 6)"},
		{[]string{"It costs $1,000.50 (2-3 days), &quot;he's&quot; said..."}, []string{"It costs $ 1,000.50 ( 2 - 3 days ) , \" he's \" said."},
			"BLEU = 87.82 88.9/88.2/87.5/86.7 (BP = 1.000 ratio = 1.125 hyp_len = 18 ref_len = 16)"},
		{[]string{"a\u00a0b\u001cc <skipped>d &amp;lt; \u201ee\u201c \u68a8\u3002"}, []string{"a b c d < \u201e e \u201c \u68a8\u3002"},
			"BLEU = 48.35 85.7/66.7/60.0/50.0 (BP = 0.751 ratio = 0.778 hyp_len = 7 ref_len = 9)"},
	} {
		score, err := Corpus(test.translations, test.references)
		require.NoError(t, err)
		assert.Equal(t, test.want, score.String(), "%q", test.translations)
	}
}

func TestUnequalOrEmptyInput(t *testing.T) {
	_, err := Corpus([]string{"a", "b"}, []string{"a", "b", "c"})
	assert.ErrorContains(t, err, "2 translations but 3 references")
	assert.True(t, fault.IsInput(err))
	_, err = Corpus(nil, nil)
	assert.ErrorContains(t, err, "no sentences")
}
