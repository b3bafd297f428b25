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
	"slices"
	"strings"
	"sync"
	"unsafe"

	"github.com/espalier/espalier/internal/libraries"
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
	paths := librariesUnder(folders)
	if len(folders) == 0 {
		paths = defaultLibraries()
	}
	return findCompiler(paths, func(*Compiler) error { return nil }, 12)
}

var (
	libraryNames = []string{"libnvrtc.so.13", "libnvrtc.so.12"}
	pipPackages  = map[int]string{12: "nvidia-cuda-nvrtc-cu12", 13: "nvidia-cuda-nvrtc"}
)

// onLoaderPath must first be called before any NVRTC is loaded from a folder, since from then on the loader
// answers a bare name with that one.
var onLoaderPath = sync.OnceValue(func() (paths []string) {
	for _, name := range libraryNames {
		if compiler, err := openCompiler(name); err == nil {
			paths = append(paths, compiler.Path)
		}
	}
	return paths
})

func defaultLibraries() []string {
	return slices.Concat(onLoaderPath(), librariesUnder(libraries.Roots()))
}

func librariesUnder(roots []string) []string { return libraries.Under(roots, libraryNames...) }

// findCompiler returns the first library that loads and that fits accepts.
func findCompiler(paths []string, fits func(*Compiler) error, recommend int) (*Compiler, error) {
	onLoaderPath()
	var reasons []string
	for _, library := range paths {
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
