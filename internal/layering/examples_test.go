package layering

import (
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

// A user must be able to copy an example into another module.
func TestExamplesUseOnlyThePublicAPI(t *testing.T) {
	files := sources(t)
	assert.Contains(t, files, "examples/op/main.go")
	for name, file := range files {
		if !within(name, "examples") {
			continue
		}
		own := module + path.Join(strings.Split(name, "/")[:2]...)
		for _, imported := range importsOf(t, file) {
			assert.False(t, strings.Contains(imported+"/", "/internal/") && !within(imported, own), "%s imports %s", name, imported)
		}
	}
}
