package cuda

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"
)

// A Version is a release of CUDA.
type Version struct{ Major, Minor int }

func (v Version) String() string { return fmt.Sprintf("%d.%d", v.Major, v.Minor) }

// A Device describes a GPU.
type Device struct {
	Index           int
	Name            string
	Capability      int     // ten times the compute capability: 90 for sm_90
	Driver          Version // the newest CUDA that the driver runs
	Memory          int64   // bytes
	Multiprocessors int
	SharedPerBlock  int // the most bytes of shared memory that a block can have
	L2Bytes         int
}

// Devices lists the GPUs, of which there is at least one unless there is an error. The error is
// [ErrNoGPU] if the machine has none, and an [*UnusableError] if it has one that this build or its
// driver cannot use. It creates no context.
func Devices() ([]Device, error) {
	if visible, set := os.LookupEnv("CUDA_VISIBLE_DEVICES"); set && (visible == "" || visible[0] == '-') {
		return nil, fmt.Errorf("%w: CUDA_VISIBLE_DEVICES=%q hides them all", ErrNoGPU, visible)
	}
	return devices()
}

// Compiler finds an NVRTC whose output this GPU and its driver can run, or returns an
// [*UnusableError]. It looks where [FindCompiler] does by default.
func (d Device) Compiler() (*Compiler, error) {
	return findCompiler(defaultLibraries(), d.accepts, d.compilerMajor())
}

func (d Device) accepts(c *Compiler) error {
	if c.Version.Major > d.Driver.Major {
		return fmt.Errorf("NVRTC %s is too new for a driver of CUDA %s", c.Version, d.Driver)
	}
	if !c.Supports(d.Capability) {
		return fmt.Errorf("NVRTC %s cannot compile for the %s (sm_%d)", c.Version, d.Name, d.Capability)
	}
	return nil
}

// compilerMajor is the release of NVRTC to recommend. CUDA 13 dropped the chips before sm_75.
func (d Device) compilerMajor() int {
	if d.Capability < 75 || d.Driver.Major < 13 {
		return 12
	}
	return 13
}

// explain turns a reason why no GPU can be used into ErrNoGPU, unless the file system at root shows
// that there is one.
func explain(root fs.FS, problem, remedy string) error {
	if hasHardware(root) {
		return &UnusableError{Problem: "an NVIDIA GPU is present, but " + problem, Remedy: remedy}
	}
	return fmt.Errorf("%w (%s)", ErrNoGPU, problem)
}

func hasHardware(root fs.FS) bool {
	const nvidia, displayController = "0x10de", "0x03"
	// Glob fails only on a malformed pattern.
	for _, pattern := range []string{"dev/nvidia[0-9]*", "usr/lib/wsl/lib/libcuda.so*"} {
		if found, _ := fs.Glob(root, pattern); len(found) > 0 {
			return true
		}
	}
	holds := func(name, prefix string) bool {
		text, err := fs.ReadFile(root, name)
		return err == nil && strings.HasPrefix(string(text), prefix)
	}
	vendors, _ := fs.Glob(root, "sys/bus/pci/devices/*/vendor")
	for _, vendor := range vendors {
		if holds(vendor, nvidia) && holds(path.Join(path.Dir(vendor), "class"), displayController) {
			return true
		}
	}
	return false
}
