package sim

import (
	"cmp"
	"crypto/sha256"
	"embed"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/cpu"

	"github.com/espalier/espalier/internal/cache"
	"github.com/espalier/espalier/internal/nccl"
)

//go:embed native
var sources embed.FS

var (
	commonOptions = []string{"-Wall", "-Wextra", "-fPIC", "-fvisibility=hidden"}
	targets       = [][]string{
		{"-O2", "-shared", "native/driver/all.cpp", "-ldl", "-pthread", "-Wl,-Bsymbolic", "-Wl,-soname,libcuda.so.1", "-o", "libcuda.so.1"},
		{"-O0", "-shared", "native/nvrtc/nvrtc.cpp", "-ldl", "-o", "libnvrtc.so.13"},
		{"-O2", "-c", "native/kernel/hooks.cpp", "-o", "hooks.o"},
	}
)

// hostCompiler is the command that builds both the stand-ins and the kernels.
func hostCompiler() []string {
	command := append(strings.Fields(cmp.Or(strings.TrimSpace(os.Getenv("CXX")), "c++")), "-std=c++17")
	if cpu.X86.HasFMA && cpu.X86.HasAVX2 {
		command = append(command, "-mfma", "-mavx2")
	}
	return command
}

// standIns returns the folder of the libraries. Its name is a hash of all that went into them.
var standIns = sync.OnceValues(func() (string, error) {
	compiler := hostCompiler()
	key, err := buildKey(compiler)
	if err != nil {
		return "", err
	}
	folder, unlock, err := cache.Lock("sim-v1", key)
	if err != nil {
		return "", err
	}
	defer unlock()
	if _, err := os.Stat(folder); err == nil {
		return folder, nil
	}
	unfinished := folder + ".unfinished"
	if err := build(unfinished, compiler); err != nil {
		return "", err
	}
	return folder, os.Rename(unfinished, folder)
})

func buildKey(compiler []string) (string, error) {
	version, err := exec.Command(compiler[0], "--version").Output()
	if err != nil {
		return "", fmt.Errorf("it needs a C++ compiler; install g++, or set CXX: %w", err)
	}
	hash := sha256.New()
	fmt.Fprintf(hash, "%q %q %q %q %q", version, compiler, commonOptions, targets, nccl.Header)
	err = fs.WalkDir(sources, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text, err := sources.ReadFile(name)
		fmt.Fprintf(hash, "%q %x", name, sha256.Sum256(text))
		return err
	})
	return fmt.Sprintf("%.12x", hash.Sum(nil)), err
}

func build(folder string, compiler []string) error {
	if err := os.RemoveAll(folder); err != nil {
		return err
	}
	if err := os.CopyFS(folder, sources); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(folder, "compiler"), []byte(strings.Join(compiler, "\n")), 0o600); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(folder, "native", "driver", "nccl_api.h"), nccl.Header, 0o600); err != nil {
		return err
	}
	// NCCL's stand-in works on the driver's streams and memory, so one library has both names.
	if err := os.Symlink("libcuda.so.1", filepath.Join(folder, "libnccl.so.2")); err != nil {
		return err
	}
	failures := make([]error, len(targets))
	var group sync.WaitGroup
	for i, target := range targets {
		group.Go(func() {
			command := exec.Command(compiler[0], slices.Concat(compiler[1:], commonOptions, target)...)
			command.Dir = folder
			if output, err := command.CombinedOutput(); err != nil {
				failures[i] = fmt.Errorf("%s: %w\n%s", command, err, output)
			}
		})
	}
	group.Wait()
	return cmp.Or(failures...)
}
