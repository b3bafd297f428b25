package cuda

/*
#cgo LDFLAGS: -ldl
#include <stdlib.h>
#include "compiler.h"
*/
import "C"

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"unsafe"
)

// A Compiler is an NVRTC library. It needs no GPU and no driver, and is safe for concurrent use.
type Compiler struct {
	Path    string
	Version Version

	handle        unsafe.Pointer
	architectures []int
}

// Supports tells whether the compiler knows the chips of a [Device.Capability].
func (c *Compiler) Supports(capability int) bool { return slices.Contains(c.architectures, capability) }

// FindCompiler loads NVRTC 13 or 12 from the first of the given toolkits, conda prefixes or library
// folders that has one, or returns an [*UnusableError]. With no folder it tries the loader's path,
// CUDA_HOME, CUDA_PATH, the active conda and Python environments, and the usual places of a toolkit
// and of NVIDIA's pip packages.
func FindCompiler(folders ...string) (*Compiler, error) {
	libraries := librariesUnder(folders)
	if len(folders) == 0 {
		libraries = defaultLibraries()
	}
	return findCompiler(libraries, func(*Compiler) error { return nil }, 12)
}

var (
	libraryNames = []string{"libnvrtc.so.13", "libnvrtc.so.12"}
	pipPackages  = map[int]string{12: "nvidia-cuda-nvrtc-cu12", 13: "nvidia-cuda-nvrtc"}
)

// onLoaderPath must first be called before any NVRTC is loaded from a folder, since from then on the loader
// answers a bare name with that one.
var onLoaderPath = sync.OnceValue(func() (libraries []string) {
	for _, name := range libraryNames {
		if compiler, err := openCompiler(name); err == nil {
			libraries = append(libraries, compiler.Path)
		}
	}
	return libraries
})

func defaultLibraries() []string {
	var roots []string
	for _, name := range []string{"CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX", "VIRTUAL_ENV"} {
		if root := os.Getenv(name); root != "" {
			roots = append(roots, root)
		}
	}
	if home, err := os.UserHomeDir(); err == nil {
		roots = append(roots, filepath.Join(home, ".local"))
	}
	toolkits, _ := filepath.Glob("/usr/local/cuda*") // The pattern is well formed.
	roots = append(append(roots, toolkits...), "/opt/cuda", "/opt/conda", "/usr/local", "/usr")
	return slices.Concat(onLoaderPath(), librariesUnder(roots))
}

func librariesUnder(roots []string) []string {
	// A root is a name, not a pattern.
	literal := strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`)
	var libraries []string
	for _, root := range roots {
		root, _ = filepath.Abs(root) // A bare name would send the loader along its own path.
		for _, folder := range []string{".", "lib64", "lib", "targets/*/lib", "nvidia/*/lib", "lib/python3*/*-packages/nvidia/*/lib"} {
			for _, name := range libraryNames {
				found, _ := filepath.Glob(filepath.Join(literal.Replace(root), folder, name))
				libraries = append(libraries, found...)
			}
		}
	}
	return libraries
}

// findCompiler returns the first library that loads and that fits accepts.
func findCompiler(libraries []string, fits func(*Compiler) error, recommend int) (*Compiler, error) {
	onLoaderPath()
	var reasons []string
	for _, library := range libraries {
		compiler, err := openCompiler(library)
		if err == nil {
			err = fits(compiler)
		}
		if err == nil {
			return compiler, nil
		}
		if !slices.Contains(reasons, err.Error()) {
			reasons = append(reasons, err.Error())
		}
	}
	problem := "NVRTC, which compiles the kernels, was not found"
	if len(reasons) > 0 {
		problem = "no NVRTC that was found will do (" + strings.Join(reasons, "; ") + ")"
	}
	return nil, &UnusableError{Problem: problem, Remedy: fmt.Sprintf(
		"set CUDA_HOME to a CUDA %d toolkit, or run `conda install -c conda-forge cuda-nvrtc cuda-version=%[1]d` "+
			"or `pip install %s`", recommend, pipPackages[recommend])}
}

func openCompiler(name string) (*Compiler, error) {
	var text cStrings
	defer text.free()
	var library C.espalier_nvrtc
	if C.espalier_nvrtc_open(*text.add(name), &library) == 0 {
		return nil, errors.New(C.GoString(&library.error[0]))
	}
	c := &Compiler{
		Path:    C.GoString(&library.path[0]),
		Version: Version{int(library.major), int(library.minor)},
		handle:  library.handle,
	}
	for _, architecture := range library.architectures[:library.architecture_count] {
		c.architectures = append(c.architectures, int(architecture))
	}
	return c, nil
}

func (c *Compiler) run(j job) (cubin []byte, log string, err error) {
	var text cStrings
	defer text.free()
	out := C.espalier_nvrtc_compile(c.handle, *text.add(j.Text), *text.add(j.Name),
		C.int(len(j.Headers)), text.add(j.Headers...), text.add(j.HeaderNames...),
		C.int(len(j.Options)), text.add(j.Options...))
	defer C.free(unsafe.Pointer(out.log))
	defer C.free(unsafe.Pointer(out.cubin))
	log = C.GoString(out.log)
	if out.error != nil {
		return nil, "", fmt.Errorf("%s\n%s", C.GoString(out.error), log)
	}
	return C.GoBytes(unsafe.Pointer(out.cubin), C.int(out.cubin_bytes)), log, nil
}

// cStrings owns the C copies of strings.
type cStrings []*C.char

// add returns an array of copies of at least one string.
func (s *cStrings) add(texts ...string) **C.char {
	copies := make([]*C.char, len(texts))
	for i, text := range texts {
		copies[i] = C.CString(text)
	}
	*s = append(*s, copies...)
	return &copies[0]
}

func (s *cStrings) free() {
	for _, text := range *s {
		C.free(unsafe.Pointer(text))
	}
}
