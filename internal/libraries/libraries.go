// Package libraries looks for NVIDIA's shared libraries where their installers put them.
package libraries

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Roots lists the folders that the given environment variables name, then those of CUDA_HOME, CUDA_PATH and
// the active conda and Python environments, then the usual places of a toolkit and of pip's packages.
func Roots(variables ...string) []string {
	var roots []string
	for _, name := range slices.Concat(variables, []string{"CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX", "VIRTUAL_ENV"}) {
		if root := os.Getenv(name); root != "" {
			roots = append(roots, root)
		}
	}
	if home, err := os.UserHomeDir(); err == nil {
		roots = append(roots, filepath.Join(home, ".local"))
	}
	toolkits, _ := filepath.Glob("/usr/local/cuda*") // The pattern is well formed.
	return append(append(roots, toolkits...), "/opt/cuda", "/opt/conda", "/usr/local", "/usr")
}

// Under returns the path of each library with one of the names in the given toolkits, conda prefixes or
// library folders, in their order.
func Under(roots []string, names ...string) []string {
	// A root is a name, not a pattern.
	literal := strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`)
	var libraries []string
	for _, root := range roots {
		root, _ = filepath.Abs(root) // A bare name would send the loader along its own path.
		for _, folder := range []string{".", "lib64", "lib", "targets/*/lib", "nvidia/*/lib", "lib/python3*/*-packages/nvidia/*/lib"} {
			for _, name := range names {
				found, _ := filepath.Glob(filepath.Join(literal.Replace(root), folder, name))
				libraries = append(libraries, found...)
			}
		}
	}
	return libraries
}
