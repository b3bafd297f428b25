//go:build cuda

package gpu

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"os"

	"github.com/espalier/espalier/cuda"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/kernels/internal/cublas"
)

// A device does all its work but the sums over ranks on one stream, which keeps it in the order of the calls.
type device struct {
	chip
	context   *cuda.Context // owns everything below, and frees it on Close
	compiler  *cuda.Compiler
	stream    *cuda.Stream
	staging   *staging
	modules   map[string]*cuda.Module
	functions map[[2]string]*cuda.Function // by module and kernel
	account   kernels.Memory
	link      *link // to other ranks; nil if it never had one
	closed    bool
	leftFP16  bool // whether the user has been told that a view works in bf16

	digests map[string][sha256.Size]byte // of each module's code
	checker *checker                     // nil if kernels are used unchecked
	warn    func(string)
	// choices counts the changes to what plans adapt to: forms, and dropped or forced variants.
	choices int

	profile map[[2]string]kernels.ProfileLine // by op and kernel; nil unless one is being taken
	cublas  *cublas.Library                   // for benchmarks
}

// Open opens the GPU with this ordinal. Where there is none, or it cannot be used, the error is
// that of [cuda.Devices] or [cuda.Device.Compiler]. warn, which may be nil, is told of kernels that
// fail their check, but have a stand-in.
func Open(ordinal int, precision kernels.Precision, warn func(string)) (kernels.Device, error) {
	d, err := openUnchecked(ordinal, precision, warn)
	if err != nil {
		return nil, err
	}
	d.checker = newChecker(d)
	return d, nil
}

func openUnchecked(ordinal int, precision kernels.Precision, warn func(string)) (*device, error) {
	context, err := cuda.Open(ordinal)
	if err != nil {
		return nil, translate(err)
	}
	if warn == nil {
		warn = func(string) {}
	}
	d := &device{
		context: context, modules: map[string]*cuda.Module{}, functions: map[[2]string]*cuda.Function{},
		digests: map[string][sha256.Size]byte{}, warn: warn,
	}
	if err := d.prepare(precision); err != nil {
		return nil, errors.Join(translate(err), context.Close())
	}
	return d, nil
}

func (d *device) prepare(precision kernels.Precision) (err error) {
	if d.chip, err = chipOfGPU(d.context.Device(), os.Getenv(kernelsVariable), precision); err != nil {
		return err
	}
	d.dropped = map[use]bool{}
	if d.compiler, err = d.context.Device().Compiler(); err != nil {
		return err
	}
	d.useCompiler(d.compiler.Version)
	if d.stream, err = d.context.NewStream(); err != nil {
		return err
	}
	d.staging, err = newStaging(d.context, d.stream)
	return err
}

func (d *device) Info() kernels.Info {
	info := d.chip.Info()
	info.Name = d.context.Device().Name
	return info
}

func (d *device) Wait() error { return cmp.Or(d.context.Wait(), d.broken()) }

func (d *device) Memory() (kernels.Memory, error) {
	free, total, err := d.context.MemoryInfo()
	account := d.account
	account.Free, account.Total, account.Outside = free, total, total-free
	return account, err
}

// Close first completes the reads that are under way, whose memory is about to go.
func (d *device) Close() error {
	if d.closed {
		return nil
	}
	d.closed, d.account.InUse = true, 0
	var err error
	if d.link != nil {
		err = d.link.Close()
		if d.link.stuck {
			return errLinkStuck // Freeing anything would wait for NCCL.
		}
	}
	d.staging.settleAll()
	return errors.Join(err, d.context.Close())
}

// translate gives the driver's refusal of memory the type that callers look for.
func translate(err error) error {
	full, ok := errors.AsType[*cuda.OutOfMemoryError](err)
	if !ok {
		return err
	}
	need := full.Need
	if need == 0 {
		need = driverBytes // It wanted memory for itself, and does not say how much.
	}
	return &kernels.OutOfMemoryError{Need: need, Limit: full.Free, Err: err}
}
