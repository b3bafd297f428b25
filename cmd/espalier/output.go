package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/espalier/espalier/internal/fault"
)

// formatOf returns the ending of a file's name, in lower case and without its dot.
func formatOf(path string) string {
	return strings.ToLower(strings.TrimPrefix(filepath.Ext(path), "."))
}

// checkOutput refuses a picture's path before any work is done. Requiring the format's ending also
// keeps a slip from overwriting a model.
func checkOutput(flag, path string, formats ...string) error {
	if !slices.Contains(formats, formatOf(path)) {
		return fault.Input("%s %s: the name must end in .%s", flag, path, strings.Join(formats, " or ."))
	}
	if info, err := os.Stat(filepath.Dir(path)); err != nil || !info.IsDir() {
		return fault.Input("%s %s: there is no directory %s", flag, path, filepath.Dir(path))
	}
	return nil
}
