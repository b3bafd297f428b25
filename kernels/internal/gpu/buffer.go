//go:build cuda

package gpu

import (
	"errors"
	"fmt"

	"github.com/espalier/espalier/cuda"
	"github.com/espalier/espalier/kernels"
)

var errBufferClosed = errors.New("the buffer is closed")

type buffer struct {
	device *device
	memory *cuda.Memory
	size   int64
	closed bool
}

func (d *device) Alloc(bytes int64) (kernels.Buffer, error) {
	memory, err := d.context.Alloc(bytes)
	if err != nil {
		return nil, translate(err)
	}
	d.account.InUse += bytes
	d.account.Peak = max(d.account.Peak, d.account.InUse)
	d.account.Allocations++
	return &buffer{device: d, memory: memory, size: bytes}, nil
}

func (b *buffer) Size() int64 { return b.size }

func (b *buffer) start() address { return address(b.memory.Pointer()) }

func (b *buffer) isOpen() bool { return !b.closed && !b.device.closed }

// locate checks that a transfer lies in the buffer, and returns where it starts.
func (b *buffer) locate(offset int64, data []byte) (cuda.Pointer, error) {
	if !b.isOpen() {
		return 0, errBufferClosed
	}
	if offset < 0 || offset > b.size-int64(len(data)) {
		return 0, fmt.Errorf("%d bytes at offset %d lie outside a buffer of %d bytes", len(data), offset, b.size)
	}
	return b.memory.Pointer() + cuda.Pointer(offset), nil
}

func (b *buffer) Write(offset int64, data []byte) error {
	to, err := b.locate(offset, data)
	if err != nil {
		return err
	}
	return b.device.staging.write(to, data)
}

func (b *buffer) Read(offset int64, data []byte) error { return b.ReadLater(offset, data)() }

func (b *buffer) ReadLater(offset int64, data []byte) func() error {
	from, err := b.locate(offset, data)
	if err != nil {
		return func() error { return err }
	}
	return b.device.staging.read(data, from)
}

func (b *buffer) Close() error {
	if !b.isOpen() {
		return nil
	}
	b.closed = true
	b.device.account.InUse -= b.size
	return b.memory.Close()
}
