//go:build cuda

package cuda

// #include "driver.h"
import "C"

import (
	"cmp"
	"errors"
	"fmt"
	"unsafe"

	"gorgonia.org/cu"
)

// Memory is a block of device memory.
type Memory struct {
	context *Context
	start   cu.DevicePtr
}

// Alloc returns device memory of undefined content, aligned to 256 bytes, or an [*OutOfMemoryError].
// A size of zero is allowed.
func (c *Context) Alloc(bytes int64) (*Memory, error) {
	m := &Memory{context: c}
	return create(c, m, allocation(bytes, func(size int64) (err error) {
		m.start, err = cu.MemAlloc(size)
		return named("cuMemAlloc", err)
	}), c.afterWork(func() error { return named("cuMemFree", cu.MemFree(m.start)) }))
}

// Pointer is the address of the first byte.
func (m *Memory) Pointer() Pointer { return Pointer(m.start) }

// Close waits for the context's work, and frees the memory.
func (m *Memory) Close() error { return m.context.release(m) }

// Pinned is page-locked host memory, which a stream can copy to and from while the host goes on.
type Pinned struct {
	context *Context
	bytes   []byte
}

// AllocPinned returns pinned memory of undefined content, or an [*OutOfMemoryError].
func (c *Context) AllocPinned(bytes int64) (*Pinned, error) {
	p := &Pinned{context: c}
	return create(c, p, allocation(bytes, func(size int64) error {
		var start unsafe.Pointer
		if err := check("cuMemHostAlloc", C.cuMemHostAlloc(&start, C.size_t(size), 0)); err != nil {
			return err
		}
		p.bytes = unsafe.Slice((*byte)(start), size)[:bytes]
		return nil
	}), c.afterWork(func() error { return named("cuMemFreeHost", cu.MemFreeHost(address(p.bytes))) }))
}

// Bytes is the memory itself, valid until it or its context is closed.
func (p *Pinned) Bytes() []byte { return p.bytes }

// Close waits for the context's work, and frees the memory.
func (p *Pinned) Close() error { return p.context.release(p) }

// MemoryInfo is the driver's account of the GPU's memory, in bytes, over all processes.
func (c *Context) MemoryInfo() (free, total int64, err error) {
	err = c.do(func() (err error) {
		free, total, err = cu.MemInfo()
		return named("cuMemGetInfo", err)
	})
	return free, total, err
}

// allocation calls allocate with a size that the driver accepts, and adds the size to its refusal.
func allocation(bytes int64, allocate func(size int64) error) func() error {
	return func() error {
		if bytes < 0 {
			return fmt.Errorf("cannot allocate %d bytes", bytes)
		}
		err := allocate(max(bytes, 1))
		if full, ok := errors.AsType[*OutOfMemoryError](err); ok {
			full.Need = bytes
		}
		return err
	}
}

// afterWork delays free until nothing can be using what it frees, which the driver does not promise.
func (c *Context) afterWork(free func() error) func() error {
	return func() error { return cmp.Or(c.synchronize(), free()) }
}

// isPinned tells whether data starts in one of the context's pinned blocks.
func (c *Context) isPinned(data []byte) bool {
	for resource := range c.owned {
		if p, ok := resource.(*Pinned); ok && uintptr(address(data))-uintptr(address(p.bytes)) < uintptr(len(p.bytes)) {
			return true
		}
	}
	return false
}

func address(data []byte) unsafe.Pointer { return unsafe.Pointer(unsafe.SliceData(data)) }
