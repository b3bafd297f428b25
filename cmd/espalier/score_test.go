package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"golang.org/x/text/unicode/norm"
)

func TestScoreMindsHowTheReferenceWasSaved(t *testing.T) {
	const text = "Zwei junge Männer gehen über die Straße.\n"
	u := newUser(t)
	u.write("padded", text+" \n\n")
	padded := u.expect(statusDone, "score padded", text)
	assert.Contains(t, padded.stdout, "BLEU = 100.00")
	assert.Empty(t, padded.stderr)

	u.write("decomposed", norm.NFD.String(text))
	assert.Contains(t, u.expect(statusDone, "score decomposed", text).stderr, "with both in NFC, BLEU is 100.00")
}
