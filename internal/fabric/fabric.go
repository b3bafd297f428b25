// Package fabric is what back ends offer for joining the devices of several ranks.
package fabric

// A HostBuffer is a buffer in the process's own memory, which MPI can sum where it lies.
type HostBuffer interface {
	// Memory returns the buffer's bytes. They do not move, and are valid until it is closed.
	Memory() []byte
}
