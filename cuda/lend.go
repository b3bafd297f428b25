//go:build cuda

package cuda

import "unsafe"

// Lend gives a CUDA library the stream's CUstream for the length of a call, which runs on the thread where
// the context is current. The call must not use this package.
func (s *Stream) Lend(call func(stream unsafe.Pointer) error) error {
	return s.context.use(func() error { return call(unsafe.Pointer(s.raw())) }, s)
}
