//go:build cuda

package cuda

import (
	"cmp"
	"time"

	"gorgonia.org/cu"
)

// A Stream runs copies, kernels and graphs in the order of the calls, which return without waiting
// unless they say otherwise. Streams do not wait for each other, except through an [Event].
type Stream struct {
	context *Context
	handle  cu.Stream
}

// NewStream makes a stream.
func (c *Context) NewStream() (*Stream, error) {
	s := &Stream{context: c}
	return create(c, s, func() (err error) {
		s.handle, err = cu.MakeStream(cu.NonBlocking)
		return named("cuStreamCreate", err)
	}, func() error { return cmp.Or(s.synchronize(), named("cuStreamDestroy", s.handle.Destroy())) })
}

// transfer makes a call on the stream that moves count bytes.
func (s *Stream) transfer(name string, count int64, call func() error) error {
	if count == 0 {
		return nil
	}
	return s.context.use(func() error { return named(name, call()) }, s)
}

// hostTransfer waits for a copy unless data is pinned. The driver usually is done with other memory when
// it returns, but does not promise so, and Go may move or free it.
func (s *Stream) hostTransfer(name string, data []byte, call func() error) error {
	return s.transfer(name, int64(len(data)), func() error {
		if err := call(); err != nil || s.context.isPinned(data) {
			return err
		}
		return s.synchronize()
	})
}

// Write copies data to the device. Part of a [Pinned] block is read when the stream gets there, and must
// not change until then. With any other slice, Write waits for the stream and the copy.
func (s *Stream) Write(to Pointer, data []byte) error {
	return s.hostTransfer("cuMemcpyHtoDAsync", data, func() error {
		return cu.MemcpyHtoDAsync(cu.DevicePtr(to), address(data), int64(len(data)), s.handle)
	})
}

// Read copies from the device into data. Part of a [Pinned] block is written when the stream gets there.
// With any other slice, Read waits for the stream and the copy.
func (s *Stream) Read(data []byte, from Pointer) error {
	return s.hostTransfer("cuMemcpyDtoHAsync", data, func() error {
		return cu.MemcpyDtoHAsync(address(data), cu.DevicePtr(from), int64(len(data)), s.handle)
	})
}

// Copy copies bytes between places on the device that do not overlap.
func (s *Stream) Copy(to, from Pointer, bytes int64) error {
	return s.transfer("cuMemcpyDtoDAsync", bytes, func() error {
		return cu.MemcpyDtoDAsync(cu.DevicePtr(to), cu.DevicePtr(from), bytes, s.handle)
	})
}

// Fill sets bytes on the device to value.
func (s *Stream) Fill(to Pointer, value byte, bytes int64) error {
	return s.transfer("cuMemsetD8Async", bytes, func() error {
		return cu.MemsetD8Async(cu.DevicePtr(to), value, bytes, s.handle)
	})
}

// Record makes event stand for the work that the stream has been given so far.
func (s *Stream) Record(event *Event) error {
	return s.context.use(func() error { return named("cuEventRecord", event.handle.Record(s.handle)) }, s, event)
}

// After holds the stream's later work until the work that event now stands for has ended.
func (s *Stream) After(event *Event) error {
	return s.context.use(func() error { return named("cuStreamWaitEvent", s.handle.Wait(event.handle, 0)) }, s, event)
}

// Wait returns when the stream's work has ended.
func (s *Stream) Wait() error { return s.context.use(s.synchronize, s) }

func (s *Stream) synchronize() error { return named("cuStreamSynchronize", s.handle.Synchronize()) }

// Close waits for the stream's work, and frees it.
func (s *Stream) Close() error { return s.context.release(s) }

// An Event marks a point in a stream's work. One that was never recorded has already happened.
type Event struct {
	context *Context
	handle  cu.Event
}

// NewEvent makes an event.
func (c *Context) NewEvent() (*Event, error) {
	e := &Event{context: c}
	return create(c, e, func() (err error) {
		e.handle, err = cu.MakeEvent(cu.DefaultEvent)
		return named("cuEventCreate", err)
	}, func() error { return named("cuEventDestroy", cu.DestroyEvent(&e.handle)) })
}

// Wait returns when the event has happened.
func (e *Event) Wait() error {
	return e.context.use(func() error { return named("cuEventSynchronize", e.handle.Synchronize()) }, e)
}

// Since is the GPU's time from start to e. Both must have been recorded and have happened.
func (e *Event) Since(start *Event) (time.Duration, error) {
	var milliseconds float64
	err := e.context.use(func() (err error) {
		milliseconds, err = start.handle.Elapsed(e.handle)
		return named("cuEventElapsedTime", err)
	}, e, start)
	return time.Duration(milliseconds * float64(time.Millisecond)), err
}

// Close frees the event.
func (e *Event) Close() error { return e.context.release(e) }
