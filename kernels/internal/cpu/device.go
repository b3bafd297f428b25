package cpu

/*
#cgo CFLAGS: -std=c11 -O2 -g0 -Wall -Wextra -pthread
#cgo LDFLAGS: -lm -pthread
#include "runtime.h"
*/
import "C"

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"unsafe"

	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/kernels"
)

const (
	maxThreads = 1024
	// processBytes allows for the Go runtime, the program's code, a tokenizer and a modest heap. The
	// command's resident size was measured at 45 to 75 MiB above its buffers and workspaces.
	processBytes = 80 << 20
)

var errClosed = errors.New("the device, buffer or program is closed")

// Options are the settings of a device. The zero value suits the machine.
type Options struct {
	Precision kernels.Precision
	Threads   int // 0 for as many as the process may run at once
}

type device struct {
	info     kernels.Info
	family   family
	machine  C.struct_machine // its pool is started by the first Compile
	spaces   mapping
	buffers  map[*buffer]bool
	programs map[*program]bool
	memory   kernels.Memory
	profile  map[profileKey]*kernels.ProfileLine // nil unless profiling
	closed   bool
}

// Open returns a CPU device. It takes no memory and starts no thread until they are needed.
func Open(options Options) (kernels.Device, error) {
	family, err := chooseFamily(os.Getenv(familyVariable))
	if err != nil {
		return nil, err
	}
	threads, precision := options.Threads, options.Precision
	if threads < 0 || threads > maxThreads {
		return nil, fault.Input("the number of threads is %d, but must be from 1 to %d, or 0 for all", threads, maxThreads)
	}
	if precision == kernels.FP16 {
		return nil, fault.Input("the precision fp16 is for GPUs: on the CPU, use auto, bf16 or fp32")
	}
	if threads == 0 {
		// Go's own figure honours the affinity mask and the container's quota.
		threads = min(runtime.GOMAXPROCS(0), runtime.NumCPU(), maxThreads)
	}
	if precision == kernels.AutoPrecision {
		precision = kernels.FP32
		if family.pairing == C.PAIRING_NATIVE {
			precision = kernels.BF16
		}
	}
	d := &device{
		info: kernels.Info{
			Kind: "cpu", Name: processorName(), Kernels: family.name, Threads: threads,
			Precision: precision, Automatic: options.Precision == kernels.AutoPrecision,
			Operand: kernels.Float32, Cache: kernels.BFloat16, ChunkRows: 512, PrefersKept: true, Maps: true,
			DriverBytes: processBytes + int64(threads)*C.WORKSPACE_BYTES,
		},
		family: family,
		machine: C.struct_machine{
			threads: C.int(threads), family: family.kernels, byte_dots: C.bool(family.byteDots), fast_loads: C.bool(hasFastLoads()),
		},
		buffers:  map[*buffer]bool{},
		programs: map[*program]bool{},
	}
	if options.Precision == kernels.FP32 {
		d.info.Cache = kernels.Float32
	}
	if precision == kernels.BF16 {
		d.machine.bf16, d.machine.pairing = true, family.pairing
	}
	return d, nil
}

func (d *device) Info() kernels.Info { return d.info }

func (d *device) startThreads() error {
	if d.machine.pool != nil {
		return nil
	}
	spaces, err := newMapping(int64(d.info.Threads) * C.WORKSPACE_BYTES)
	if err != nil {
		return err
	}
	start := unsafe.Pointer(unsafe.SliceData(spaces.data))
	pool, err := C.espalier_pool_open(d.machine.threads, start)
	if pool == nil {
		return errors.Join(fmt.Errorf("starting %d threads: %w; ask for fewer", d.info.Threads, err), spaces.close())
	}
	d.spaces, d.machine.spaces, d.machine.pool = spaces, (*C.char)(start), pool
	return nil
}

// Wait has nothing to wait for: programs end before Run returns.
func (d *device) Wait() error {
	if d.closed {
		return errClosed
	}
	return nil
}

func (d *device) Memory() (kernels.Memory, error) {
	memory := d.memory
	memory.Total, memory.Free, memory.Outside = systemMemory()
	return memory, d.Wait()
}

func (d *device) Close() error {
	var err error
	for p := range d.programs {
		err = errors.Join(err, p.Close())
	}
	for b := range d.buffers {
		err = errors.Join(err, b.Close())
	}
	if d.machine.pool != nil {
		C.espalier_pool_close(d.machine.pool)
		d.machine.pool = nil
	}
	d.closed = true
	return errors.Join(err, d.spaces.close())
}
