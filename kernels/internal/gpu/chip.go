package gpu

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"strconv"
	"strings"

	"github.com/espalier/espalier/cuda"
	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/kernels"
)

const (
	// chunkRows rows of logits give every multiprocessor of a large chip many tiles.
	chunkRows = 4096
	// driverBytes allows for the context, modules and graphs. It is an estimate, not a measurement.
	driverBytes = 640 << 20
)

// The compute capabilities that brought what the kernels use.
const (
	voltaVersion  = 70 // tensor cores, for fp16 only: mma_m8n8k4
	turingVersion = 75 // ldmatrix and mma_m16n8k8
	ampereVersion = 80 // bf16, cp.async, mma_m16n8k16 and sparse tensor cores
)

// kernelsVariable names an older chip, such as sm_75, whose kernels a GPU is to run in place of its own.
const kernelsVariable = "ESPALIER_GPU_KERNELS"

// A chip is all that a planner may know of a GPU.
type chip struct {
	version         int // the compute capability whose kernels it runs: 90 for sm_90
	hardware        int // its own, which is the same unless it was told to run older ones
	multiprocessors int
	sharedBytes     int // the most shared memory that a block can have
	// tensorRate is the most multiply-adds into float32 that mma.sync does on a multiprocessor in a cycle. From
	// sm_90 on, that is an estimate: five eighths of what wgmma does on sm_90.
	tensorRate   float64
	operand      kernels.DType
	automatic    bool // whether the chip chose the operand type
	allowsHopper bool // whether the kernel of matmul_hopper.go is switched on
	oldCompiler  bool // whether NVRTC lacks the sparse wgmma
	// strideThreads replaces the usual bound on a grid whose threads stride over their work.
	strideThreads int
	// forced replaces the table's choice for the matrix products that it can compute.
	forced *schedule
	// These have what failed its check on this GPU.
	dropped      map[use]bool
	droppedForms [formCount]bool
}

// families has the usual training card of each, for a plan without the GPU. It is in order of version, and a
// chip belongs to the last one that is not newer than it.
var families = []chip{
	{version: 50, multiprocessors: 16, sharedBytes: 48 << 10},
	{version: 60, multiprocessors: 56, sharedBytes: 48 << 10},
	{version: 61, multiprocessors: 28, sharedBytes: 48 << 10},
	{version: 70, multiprocessors: 80, sharedBytes: 96 << 10, tensorRate: 512},
	{version: 75, multiprocessors: 40, sharedBytes: 64 << 10, tensorRate: 512},
	{version: 80, multiprocessors: 108, sharedBytes: 163 << 10, tensorRate: 1024},
	{version: 86, multiprocessors: 82, sharedBytes: 99 << 10, tensorRate: 512},
	{version: 89, multiprocessors: 128, sharedBytes: 99 << 10, tensorRate: 512},
	{version: 90, multiprocessors: 132, sharedBytes: 227 << 10, tensorRate: 2560},
	{version: 100, multiprocessors: 148, sharedBytes: 227 << 10, tensorRate: 2560},
	{version: 120, multiprocessors: 170, sharedBytes: 99 << 10, tensorRate: 512},
}

// Describe returns the memory needs of a kind of GPU, such as "sm_90", without touching one.
func Describe(name string, precision kernels.Precision) (kernels.Target, error) {
	version, ok := parseVersion(name)
	if !ok {
		return nil, fault.Input("%q names no GPU: give its compute capability, such as sm_75 or sm_90", name)
	}
	c, err := newChip(version, precision)
	if err != nil {
		return nil, err
	}
	return c, nil
}

// DescribeGPU returns the memory needs of a GPU of this machine, without opening it.
func DescribeGPU(gpu cuda.Device, precision kernels.Precision) (kernels.Target, error) {
	c, err := chipOfGPU(gpu, os.Getenv(kernelsVariable), precision)
	if err != nil {
		return nil, err
	}
	return c, nil
}

func parseVersion(name string) (version int, ok bool) {
	digits, found := strings.CutPrefix(name, "sm_")
	version, err := strconv.Atoi(strings.TrimSuffix(digits, "a"))
	return version, found && err == nil
}

// chipOfGPU takes the driver's figures. With the name of an older chip, it keeps to that one's kernels and shared memory.
func chipOfGPU(gpu cuda.Device, older string, precision kernels.Precision) (chip, error) {
	version, ok := parseVersion(cmp.Or(older, fmt.Sprint("sm_", gpu.Capability)))
	if !ok || version > gpu.Capability {
		return chip{}, fault.Input("%s is %q, but must name a chip no newer than the %s, which is sm_%d",
			kernelsVariable, older, gpu.Name, gpu.Capability)
	}
	c, err := newChip(version, precision)
	if err != nil && version != gpu.Capability {
		return c, fault.Input("with %s=%s: %w", kernelsVariable, older, err)
	}
	if version == gpu.Capability || gpu.SharedPerBlock < c.sharedBytes {
		c.sharedBytes = gpu.SharedPerBlock
	}
	c.hardware, c.multiprocessors = gpu.Capability, gpu.Multiprocessors
	return c, err
}

func newChip(version int, precision kernels.Precision) (chip, error) {
	var c chip
	for _, family := range families {
		if family.version <= version {
			c = family
		}
	}
	if c.version == 0 {
		return c, fault.Input("an sm_%d GPU is too old: the kernels need sm_%d or later", version, families[0].version)
	}
	c.version, c.hardware, c.allowsHopper = version, version, hopperIsSwitchedOn()
	if precision == kernels.BF16 && version < ampereVersion {
		return c, tooOldFor(precision, ampereVersion, version)
	}
	return c.withPrecision(precision)
}

// withPrecision allows bf16 on any chip. Before sm_80 it runs without tensor cores, so it is not offered by name.
func (c chip) withPrecision(precision kernels.Precision) (chip, error) {
	c.automatic = precision == kernels.AutoPrecision
	switch {
	case precision == kernels.FP16 && c.version < voltaVersion:
		return c, tooOldFor(precision, voltaVersion, c.version)
	case c.automatic && c.version >= ampereVersion:
		precision = kernels.BF16
	case c.automatic && c.version >= voltaVersion:
		precision = kernels.FP16
	case c.automatic:
		precision = kernels.FP32
	}
	c.operand = precision.DType()
	return c, nil
}

func (c chip) WithPrecision(precision kernels.Precision) (kernels.Target, error) {
	return c.withPrecision(precision)
}

// tensorCores reports whether the chip has tensor cores for its operand type.
func (c chip) tensorCores() bool {
	return c.operand == kernels.Float16 || c.operand == kernels.BFloat16 && c.version >= ampereVersion
}

// reservedSharedBytes is the shared memory that the driver takes for each block. sharedBytes already allows for one block's.
func (c chip) reservedSharedBytes() int { return 1 << 10 * oneIf(c.version >= ampereVersion) }

func tooOldFor(precision kernels.Precision, need, version int) error {
	return fault.Input("%v needs the tensor cores of sm_%d or later, but this GPU is sm_%d: use the precision auto or fp32",
		precision, need, version)
}

func (c chip) precision() kernels.Precision {
	switch c.operand {
	case kernels.BFloat16:
		return kernels.BF16
	case kernels.Float16:
		return kernels.FP16
	default:
		return kernels.FP32
	}
}

// withOwnDefines adds the macros of ptx.cuh that hold for all of the chip's kernels.
func (c chip) withOwnDefines(given defines) defines {
	all := defines{}
	maps.Copy(all, given)
	if c.operand == kernels.Float16 {
		all["HALF_IS_FP16"] = 1
	}
	if c.version != c.hardware {
		all["KERNEL_ARCH"] = 10 * c.version
	}
	return all
}

func (c chip) Info() kernels.Info {
	name := fmt.Sprintf("sm_%d", c.version)
	return kernels.Info{
		Kind: "cuda", Name: name, Kernels: name, Precision: c.precision(), Automatic: c.automatic, Operand: c.operand, Cache: c.operand,
		Multiprocessors: c.multiprocessors, ChunkRows: chunkRows, DriverBytes: driverBytes,
	}
}

// ScratchBytes is zero for an op that is not valid; compiling it gives the reason.
func (c chip) ScratchBytes(op kernels.Op) int64 {
	p, err := c.plan(op, 0)
	if err != nil {
		return 0
	}
	return p.scratchBytes
}
