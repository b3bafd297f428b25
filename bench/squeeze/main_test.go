package main

import (
	"bytes"
	"io"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWhatRepeatsFarApartIsStoredOnce(t *testing.T) {
	program := make([]byte, 1<<20)
	_, err := rand.NewChaCha8([32]byte{}).Read(program)
	require.NoError(t, err)
	programs := bytes.Repeat(program, 3)

	var small, back bytes.Buffer
	require.NoError(t, compress(&small, bytes.NewReader(programs)))
	assert.Less(t, small.Len(), len(program)*11/10)
	assert.Error(t, expand(io.Discard, bytes.NewReader(small.Bytes()[:small.Len()/2])), "half a file")
	require.NoError(t, expand(&back, &small))
	assert.True(t, bytes.Equal(programs, back.Bytes()))
}
