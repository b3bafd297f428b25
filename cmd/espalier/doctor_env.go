package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"

	"github.com/spf13/cobra"

	"github.com/espalier/espalier/cuda"
	"github.com/espalier/espalier/internal/fault"
)

// printBuildEnvironment prints the flags that gorgonia.org/cu needs, which no #cgo line of ours reaches.
func printBuildEnvironment(cmd *cobra.Command) error {
	var checkout string // if this is its bin/espalier
	if executable, err := os.Executable(); err == nil {
		checkout = filepath.Dir(filepath.Dir(executable))
	}
	source, _ := exec.Command("go", "list", "-find", "-f", "{{.Dir}}", reflect.TypeFor[cuda.Device]().PkgPath()).Output()
	ours := findHeader(strings.TrimSpace(string(source)), filepath.Join(checkout, "cuda"))
	if ours == "" {
		return fault.Input("espalier's source was not found: run this in its checkout, or in a Go module that requires it")
	}
	toolkit := findHeader(os.Getenv("CUDA_HOME"), os.Getenv("CUDA_PATH"), os.Getenv("CONDA_PREFIX"),
		"/usr/local/cuda", "/opt/cuda", "/usr", filepath.Join(checkout, ".tools", "cuda12"), filepath.Join(checkout, ".tools", "wheels"))
	if toolkit == "" {
		return fault.Input("cuda.h was not found: set CUDA_HOME to a CUDA toolkit, " +
			"or run `conda install -c conda-forge cuda-cudart-dev cuda-driver-dev`")
	}
	// Setting CGO_CFLAGS drops Go's own -O2 -g. The inner quotes are for Go, and the outer for the shell.
	flags := fmt.Sprintf(`-O2 -g "-I%s" "-I%s"`, ours, toolkit)
	result(cmd, "export CGO_CFLAGS='%s'", strings.ReplaceAll(flags, "'", `'\''`))
	return nil
}

// findHeader returns the first include folder with cuda.h in any of roots, or "".
func findHeader(roots ...string) string {
	for _, root := range roots {
		for _, folder := range []string{"include", "targets/x86_64-linux/include", "targets/sbsa-linux/include"} {
			folder, err := filepath.Abs(filepath.Join(root, folder))
			if root == "" || err != nil {
				continue
			}
			if _, err := os.Stat(filepath.Join(folder, "cuda.h")); err == nil {
				return folder
			}
		}
	}
	return ""
}
