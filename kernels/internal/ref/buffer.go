package ref

import (
	"fmt"

	"github.com/espalier/espalier/internal/element"
	"github.com/espalier/espalier/kernels"
)

type buffer struct {
	device *device
	data   []byte
	size   int64
	closed bool
}

func newBuffer(d *device, bytes int64) *buffer {
	// Bytes alone would not be aligned for the widest element.
	data := element.Bytes(make([]int64, (bytes+7)/8))[:bytes]
	poison(data)
	return &buffer{device: d, data: data, size: bytes}
}

// poison fills data with what is NaN as either kind of float, and −1 as an index.
func poison(data []byte) {
	for i := range data {
		data[i] = 0xFF
	}
}

func (b *buffer) Size() int64 { return b.size }

func (b *buffer) usable() bool { return !b.closed && !b.device.closed }

func (b *buffer) span(offset int64, bytes int) ([]byte, error) {
	if !b.usable() {
		return nil, errClosed
	}
	if offset < 0 || offset > b.size-int64(bytes) {
		return nil, fmt.Errorf("%d bytes at offset %d lie outside a buffer of %d bytes", bytes, offset, b.size)
	}
	return b.data[offset:][:bytes], nil
}

func (b *buffer) Write(offset int64, data []byte) error {
	span, err := b.span(offset, len(data))
	copy(span, data)
	return err
}

func (b *buffer) Read(offset int64, data []byte) error {
	span, err := b.span(offset, len(data))
	copy(data, span)
	return err
}

// ReadLater hands over nothing before the wait, so that a caller who forgets it finds out.
func (b *buffer) ReadLater(offset int64, data []byte) func() error {
	held := make([]byte, len(data))
	err := b.Read(offset, held)
	poison(data)
	return func() error {
		copy(data, held)
		return err
	}
}

func (b *buffer) Close() error {
	if !b.closed {
		b.device.memory.InUse -= b.size
	}
	b.closed, b.data = true, nil
	return nil
}

// bytesOf returns the memory of a tensor that Compile has accepted.
func bytesOf(t kernels.Tensor) []byte { return t.Buffer.(*buffer).data[t.Offset:][:t.Bytes()] }

// Memory lets MPI sum gradients where they lie: see fabric.HostBuffer.
func (b *buffer) Memory() []byte { return b.data }
