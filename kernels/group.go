package kernels

// A Group sums gradients over the devices of a run's ranks. Each rank has its own, for its own
// [Device], and all must make the same calls, with the same counts, in the same order.
type Group interface {
	// Sum starts to replace count float32 values, from a byte offset, with their sums over all ranks.
	// It follows the device's earlier work, and runs beside later work, which must leave those values
	// alone until Join. Every rank gets the same bits.
	Sum(buffer Buffer, offset, count int64) error
	// Join makes the device's later work follow every sum that has been started.
	Join() error
}
