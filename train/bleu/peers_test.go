//go:build peers

package bleu

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/espalier/espalier/internal/peertest"
)

func TestSacreBLEUAgreesOnOddText(t *testing.T) {
	fragments := append(strings.Fields("pear Pear wall 1 23 ٣ . . , - ... é e\u0301 梨 „ &amp; &quot; &lt; &gt; lt; <skipped>"),
		" ", " ", " ", " ", "\n", "-\n", "\r", "\t", "\x1c", "\u0085", "\u00a0", "\u200b", "\u2028", "\uFEFF")
	random := rand.New(rand.NewPCG(1, 2))
	draw := func() string {
		if random.IntN(5) == 0 {
			return string(rune(random.IntN(128)))
		}
		return fragments[random.IntN(len(fragments))]
	}
	corpora := make([][2][]string, 2000)
	for i := range corpora {
		for range 1 + random.IntN(4) {
			var translation, reference string
			for range random.IntN(30) {
				fragment := draw()
				reference += fragment
				if random.IntN(10) < i%10 {
					fragment = draw()
				}
				translation += fragment
			}
			corpora[i] = [2][]string{append(corpora[i][0], translation), append(corpora[i][1], reference)}
		}
	}
	var theirs []Score
	peertest.Run(t, "testdata/score.py", corpora, &theirs)
	require.Len(t, theirs, len(corpora))
	for i, corpus := range corpora {
		ours, err := Corpus(corpus[0], corpus[1])
		require.NoError(t, err)
		require.InDelta(t, theirs[i].BLEU, ours.BLEU, 1e-9, "%+q", corpus)
		require.InDeltaSlice(t, theirs[i].Precisions[:], ours.Precisions[:], 1e-9, "%+q", corpus)
	}
	settings, _, _ := strings.Cut(Signature, "version:")
	assert.Contains(t, theirs[0].Signature, settings)
}
