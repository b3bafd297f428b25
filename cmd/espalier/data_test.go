package main

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestDataShowsItsTermsAndKeepsNoWrongFile(t *testing.T) {
	u := newUser(t)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.Write(make([]byte, 568929)) // the right size
	}))
	defer server.Close()
	got := u.expect(statusFailed, "data multi30k --mirror "+server.URL+"/raw", "")
	assert.Contains(t, got.stdout, "Desmond Elliott")
	assert.Contains(t, got.stdout, "non-commercial")
	assert.Regexp(t, `/raw/train.en.gz is not the expected file.*SHA-256`, got.stderr)
	assert.NoFileExists(t, u.path("multi30k/train.en.gz"))
	assert.Contains(t, u.expect(statusBadInput, "data multi30k --mirror a/folder", "").stderr, "not the http or https address")
}
