package cuda

import (
	_ "embed"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

//go:embed ptx.cuh
var ptxHeader string

//go:embed hopper.cuh
var hopperHeader string

//go:embed sparse.cuh
var sparseHeader string

// A Source is one file of CUDA C++, with what it needs.
type Source struct {
	Name string // for messages
	Text string
	// Headers holds the files that Text may include, by their paths: those that end in .cuh or .h.
	// It may be nil. "ptx.cuh", "hopper.cuh" and "sparse.cuh" are always there.
	Headers fs.FS
	Defines map[string]string // macros, and their values
}

// A Binary is compiled code for one kind of chip.
type Binary struct {
	Cubin []byte
	Log   string // the compiler's warnings and figures
	// Kernels has each kernel's needs, by name. The simulator's compiler leaves it empty.
	Kernels map[string]Usage
}

// Usage is what a kernel needs of a multiprocessor.
type Usage struct {
	Registers   int // for each thread
	SharedBytes int // static shared memory, for each block
	StackBytes  int // local memory, for each thread: spills, and arrays that are not in registers
	SpillBytes  int // stores and loads of spilled registers
}

// A job is all that NVRTC is told.
type job struct {
	Name, Text           string
	HeaderNames, Headers []string
	Options              []string
}

// Compile builds source for an architecture such as "sm_80" or "sm_90a". An error includes the
// compiler's messages. Results are kept, by content, in the folder that ESPALIER_CACHE names, or else in
// espalier under the user's cache folder; where that cannot be written, it compiles every time.
func (c *Compiler) Compile(source Source, architecture string) (*Binary, error) {
	j, err := c.newJob(source, architecture)
	if err != nil {
		return nil, fmt.Errorf("reading the headers of %s: %w", source.Name, err)
	}
	cubin, log, err := c.cached(j)
	if err != nil {
		return nil, fmt.Errorf("compiling %s for %s with NVRTC %s: %w", source.Name, architecture, c.Version, err)
	}
	return &Binary{Cubin: cubin, Log: log, Kernels: parseUsage(log)}, nil
}

func (c *Compiler) newJob(source Source, architecture string) (job, error) {
	j := job{
		Name: source.Name, Text: source.Text,
		HeaderNames: []string{"ptx.cuh", "hopper.cuh", "sparse.cuh"}, Headers: []string{ptxHeader, hopperHeader, sparseHeader},
		Options: []string{"--gpu-architecture=" + architecture, "--std=c++17", "--ptxas-options=-v"},
	}
	if c.Version.Major > 12 || c.Version.Minor >= 9 {
		// A hit in NVRTC's own cache would come without the figures in the log.
		j.Options = append(j.Options, "--no-cache")
	}
	for _, name := range slices.Sorted(maps.Keys(source.Defines)) {
		j.Options = append(j.Options, "-D"+name+"="+source.Defines[name])
	}
	if source.Headers == nil {
		return j, nil
	}
	err := fs.WalkDir(source.Headers, ".", func(name string, entry fs.DirEntry, err error) error {
		if extension := path.Ext(name); err != nil || entry.IsDir() || extension != ".cuh" && extension != ".h" {
			return err
		}
		text, err := fs.ReadFile(source.Headers, name)
		j.HeaderNames, j.Headers = append(j.HeaderNames, name), append(j.Headers, string(text))
		return err
	})
	return j, err
}

var (
	registersPattern = regexp.MustCompile(`Used (\d+) registers`)
	sharedPattern    = regexp.MustCompile(`(\d+) bytes smem`)
	stackPattern     = regexp.MustCompile(`(\d+) bytes stack frame`)
	spillPattern     = regexp.MustCompile(`(\d+) bytes spill`)
)

// parseUsage reads the assembler's report. Its section for a kernel includes the functions that the
// kernel calls.
func parseUsage(log string) map[string]Usage {
	kernels := map[string]Usage{}
	for _, section := range strings.Split(log, "Compiling entry function '")[1:] {
		total := func(pattern *regexp.Regexp) (sum int) {
			for _, match := range pattern.FindAllStringSubmatch(section, -1) {
				number, _ := strconv.Atoi(match[1]) // The pattern matches only digits.
				sum += number
			}
			return sum
		}
		name, _, _ := strings.Cut(section, "'")
		kernels[name] = Usage{
			Registers: total(registersPattern), SharedBytes: total(sharedPattern),
			StackBytes: total(stackPattern), SpillBytes: total(spillPattern),
		}
	}
	return kernels
}
